#include "pipeline/healing.h"

#include <chrono>

#include "base/text.h"
#include "checks/refusals.h"
#include "checks/whole_model/model_cases.h"
#include "pipeline/devices.h"
#include "pipeline/engine.h"
#include "project/cache.h"
#include "project/folder.h"

namespace plugsmith::pipeline {
namespace {

using Clock = std::chrono::steady_clock;

/// TensorRT has these. TensorRT-RTX lacks them, or some of their forms, or needs a GPU to judge them.
constexpr std::string_view kLackedByRtx = "Attention DeformConv DFT NonMaxSuppression NonZero RoiAlign ScatterElements";

/// Ends the healing with a status and a reason.
struct Stop : Error {
  Stop(std::string status, const std::string& reason) : Error("{}", reason), status(std::move(status)) {}

  std::string status;
};

/// TensorRT's own words, without the place in its sources.
std::string brief(const std::string& message) {
  constexpr size_t kLongest = 300;
  const std::string text = escape(message.substr(0, std::min(message.find(" In "), kLongest)));
  return message.size() > kLongest && message.find(" In ") > kLongest ? text + "..." : text;
}

class Healer {
 public:
  Healer(const checks::Subject& original, const GivenSpecs& specs, plan::Options wanted, const plan::Naming& naming,
         const Options& options, const BuildOptions& how)
      : original_(original), specs_(specs), wanted_(std::move(wanted)), naming_(naming), options_(options), how_(how) {}

  Healing heal() && {
    result_.blames = wanted_.blames;
    const auto& found = tensorrt_.find();
    if (!found || !found->builds) {
      return std::move(result_);
    }
    installation_ = *found;
    result_.tensorrt = found->name();
    result_.scratch = std::make_shared<ScratchFolder>(fs::temp_directory_path());
    try {
      expect_usable();
      while (!is_accepted()) {
      }
    } catch (const Stop& stop) {
      result_.status = stop.status;
      result_.reason = stop.what();
    }
    if (result_.status == "refused" && last_refusal_) {
      result_.has_died = last_refusal_->has_died;
      result_.log = project::Cache().folder() / "logs" / (hash_of(last_refusal_->log).substr(0, 12) + ".log");
      write_file(result_.log, last_refusal_->log);
    }
    return std::move(result_);
  }

 private:
  const fs::path& folder() const { return result_.scratch->path(); }
  const op::Operators& operators() const { return specs_.registry().operators; }

  void expect_usable() const {
    if (!installation_.suits(wanted_.target)) {
      throw Stop("skipped", "it is not a release that --trt names");
    }
    if (!installation_.is_rtx && (options_.device == "cpu" || !runtime::probe_gpu())) {
      throw Stop("skipped", "its builder needs the GPU");
    }
  }

  /// One round. If TensorRT refuses the model, the next one has more blames.
  bool is_accepted() {
    plan::Options wanted = wanted_;
    wanted.blames = result_.blames;
    wanted.blames.insert(wanted.blames.end(), stand_ins_.begin(), stand_ins_.end());
    const plan::Plan plan = plan::make_plan(original_.model, specs_.registry(), wanted);
    if (const std::vector<plan::Diagnosis> left = plan.with(plan::Remedy::kNone); !left.empty()) {
      const bool is_own_lack = std::ranges::count(stand_ins_, left[0].name, &plan::Blame::node) > 0;
      throw Stop("skipped", is_own_lack ? "it lacks " + left[0].op_type : "nodes are unresolved");
    }
    plan::Rewired rewired = plan::apply(original_.model, plan, operators(), naming_);
    if (installation_.is_rtx && model::any_node(rewired.model.proto.graph().node(), checks::is_tensorrts_own)) {
      throw Stop("skipped", "it lacks NVIDIA's stock plugins");
    }
    prepare(rewired);

    std::vector<std::string> labels;
    model::for_each_node(rewired.model.proto.graph().node(),
                         [&](const auto& node) { labels.push_back(model::label_of(node)); });
    model::Graph graph(rewired.model, operators());
    checks::name_every_node(graph);
    note(fmt::format("asking {} to {} the model; --no-engine leaves that out", result_.tensorrt,
                     effort_.only_parses ? "parse" : "build"));
    last_refusal_ = ask(rewired.model);
    if (!last_refusal_) {
      result_.status = effort_.only_parses ? "parsed" : "accepted";
      result_.reason =
          effort_.only_parses ? "its builder must know the inputs' shapes; add --opt-shapes or --input" : "";
      result_.engine = effort_.only_parses || !stand_ins_.empty() ? "" : folder() / "engine";
      return true;
    }
    const auto ask_of_part = [&](const model::Model& part) {
      note(fmt::format("  trying {} of its {} nodes", part.proto.graph().node_size(),
                       rewired.model.proto.graph().node_size()));
      return ask(part);
    };
    const std::vector<checks::Culprit> culprits = checks::find_culprits(graph, *last_refusal_, ask_of_part);
    if (culprits.empty() && !last_refusal_->has_died) {
      throw Stop("skipped", fmt::format("it builds no model on this machine: {}", last_refusal_->what()));
    }
    bool has_learned = false;
    for (const checks::Culprit& culprit : culprits) {
      has_learned |= blame(graph.node(culprit.site), labels[culprit.site], culprit.reason);
    }
    if (!has_learned && !culprits.empty() && widened_.insert(labels[culprits[0].site]).second) {
      for (const size_t site : checks::neighbours_of(graph.sites()[culprits[0].site])) {
        has_learned |= blame(graph.node(site), labels[site], culprits[0].reason);
      }
    }
    if (!has_learned) {
      const std::string place =
          culprits.empty()
              ? ""
              : fmt::format("; it starts at node {} ({}), which nothing that plugsmith has mends",
                            quote(labels[culprits[0].site]), escape(graph.node(culprits[0].site).op_type()));
      throw Stop("refused", last_refusal_->what() + place);
    }
    return false;
  }

  /// Settles all that TensorRT needs beside the nodes. The model's external data moves to the scratch folder.
  void prepare(plan::Rewired& rewired) {
    const onnx::GraphProto& graph = rewired.model.proto.graph();
    const runtime::ShapeRange flagged = flagged_range(options_, graph);
    checks::Subject subject{rewired.model, specs_.registry()};
    subject.python = original_.python;
    read_inputs(options_, subject);
    profile_.emplace(graph, flagged,
                     subject.inputs ? runtime::shapes_of(graph, *subject.inputs) : runtime::InputShapes());
    if (!profile_->is_complete() && options_.engine.empty()) {
      guessed_shapes_ =
          guessed_shapes_ ? guessed_shapes_ : checks::find_usual_shapes(original_).value_or(runtime::InputShapes());
      profile_.emplace(graph, flagged, *guessed_shapes_);
    }
    effort_ = options_.effort;
    effort_.only_parses = !profile_->is_complete();
    effort_.timing_cache = effort_.timing_cache.empty() ? (folder() / "timings").string() : effort_.timing_cache;
    flags_ = runtime::BuilderFlags::choose(rewired.model, operators(), installation_.release(),
                                           builder_precision(options_, wanted_.precision != onnx::TensorProto::FLOAT));

    subject.setup.libraries = {options_.plugins.begin(), options_.plugins.end()};
    if (!rewired.plugins.empty()) {
      subject.setup.libraries.insert(subject.setup.libraries.begin(), compile(rewired.plugins));
    }
    network_ = checks::network_of(subject);
    network_.model = folder() / "part.onnx";
    fs::remove_all(folder() / "model.onnx.data");
    model::save(rewired.model, folder() / "model.onnx");
  }

  /// All but TensorRT-RTX may time a plugin, and so need the GPU's library.
  fs::path compile(const std::vector<plan::Plugin>& plugins) const {
    const project::Files sources = sources_for(plugins, naming_.name_space, specs_, wanted_.target, how_);
    const bool has_gpu = options_.device != "cpu" && project::find_nvcc() && runtime::probe_gpu();
    if (!has_gpu && !installation_.is_rtx) {
      throw Stop("skipped", "it needs the GPU's library, and so nvcc");
    }
    try {
      return project::compile(sources, {has_gpu ? choose_devices(options_, wanted_.target, how_).toolchains.front()
                                                : project::emulator_toolchain()})[0];
    } catch (const Error&) {
      throw Stop("skipped", "the library for it does not compile");  // If that matters to the build, it says why.
    }
  }

  std::optional<runtime::Refusal> ask(const model::Model& model) {
    if (last_refusal_ && Clock::now() - *first_refusal_ > std::chrono::seconds(options_.heal_seconds)) {
      throw Stop("refused", fmt::format("{}; the search for the cause took all {} s of --heal-timeout",
                                        last_refusal_->what(), options_.heal_seconds));
    }
    ++result_.builds;
    write_file(network_.model, model.proto.SerializeAsString());
    try {
      tensorrt_.build(network_, *profile_, flags_, effort_, folder() / "engine");
      return std::nullopt;
    } catch (const runtime::Refusal& refusal) {
      first_refusal_ = first_refusal_.value_or(Clock::now());
      return refusal;
    }
  }

  /// Rewrites get the first turn at a node, and a plugin the second. Says whether there was a turn left.
  bool blame(const onnx::NodeProto& node, const std::string& label, const std::string& reason) {
    if (node.domain() == model::kPluginDomain) {
      return false;
    }
    const bool is_own_lack = installation_.is_rtx && model::is_standard(node, kLackedByRtx);
    std::vector<plan::Blame>& blames = is_own_lack ? stand_ins_ : result_.blames;
    const auto is_its_own = [&](const plan::Blame& one) { return one.node == label && one.op_type == node.op_type(); };
    if (const auto known = std::ranges::find_if(blames, is_its_own); known != blames.end()) {
      return !std::exchange(known->needs_plugin, true);
    }
    blames.push_back({label, node.op_type(), fmt::format("{} says: {}", result_.tensorrt, brief(reason))});
    note(fmt::format("  it refuses node {} ({})", quote(label), escape(node.op_type())));
    return true;
  }

  const checks::Subject& original_;
  const GivenSpecs& specs_;
  plan::Options wanted_;
  const plan::Naming& naming_;
  const Options& options_;
  const BuildOptions& how_;

  runtime::TensorRt tensorrt_;
  runtime::TensorRt::Installation installation_;
  std::optional<runtime::InputShapes> guessed_shapes_;

  // Those of the round
  runtime::Network network_;
  std::optional<runtime::Profile> profile_;
  runtime::BuilderFlags flags_;
  runtime::BuilderEffort effort_;

  std::optional<runtime::Refusal> last_refusal_;  ///< Of a whole model
  std::optional<Clock::time_point> first_refusal_;
  std::vector<plan::Blame> stand_ins_;  ///< What only TensorRT-RTX lacks is replaced for it alone.
  std::set<std::string> widened_;       ///< The culprits whose neighbours have been blamed too
  Healing result_;
};

}  // namespace

Json Healing::json() const {
  if (status.empty() && blames.empty()) {
    return {};
  }
  Json blamed = Json::array();
  for (const plan::Blame& blame : blames) {
    blamed.push_back({{"node", blame.node},
                      {"op_type", blame.op_type},
                      {"reason", blame.reason},
                      {"needs_plugin", blame.needs_plugin}});
  }
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  return {{"status", status.empty() ? "replayed" : status},
          {"tensorrt", or_null(tensorrt)},
          {"reason", or_null(reason)},
          {"builds", builds},
          {"blamed", blamed},
          {"log", or_null(log)}};
}

std::string Healing::text() const {
  if (status == "skipped") {
    return fmt::format("{} was not asked: {}.\n", tensorrt, reason);
  }
  if (status == "parsed") {
    return fmt::format("{} parses the model, but {}.\n", tensorrt, reason);
  }
  const std::string after =
      fmt::format(", after {} that it refused, in {}", count_of(blames.size(), "node"), count_of(builds, "build"));
  return status == "accepted" ? fmt::format("{} builds the model{}.\n", tensorrt, blames.empty() ? "" : after) : "";
}

std::vector<plan::Blame> read_blames(const fs::path& path) {
  const fs::path file = fs::is_directory(path) ? path / project::kReportFile : path;
  std::vector<plan::Blame> blames;
  try {
    const Json healing = Json::parse(read_file(file)).at("healing");
    for (const Json& one : healing.is_null() ? Json::array() : healing.at("blamed")) {
      blames.push_back({one.at("node"), one.at("op_type"), one.at("reason"), one.at("needs_plugin")});
    }
  } catch (const Json::exception& error) {
    throw Error("--replay: expected a report.json that `build` wrote, but in {}: {}; build again where TensorRT is",
                file.string(), error.what());
  }
  return blames;
}

Healing heal(const checks::Subject& original, const GivenSpecs& specs, plan::Options wanted, const plan::Naming& naming,
             const Options& options, const BuildOptions& how) {
  return Healer(original, specs, std::move(wanted), naming, options, how).heal();
}

}  // namespace plugsmith::pipeline

#include "pipeline/healing.h"

#include "base/text.h"
#include "project/cache.h"

namespace plugsmith::pipeline {
namespace {

using Clock = std::chrono::steady_clock;
using Kind = checks::WrongLayers::Kind;

/// TensorRT has these. TensorRT-RTX lacks them, or some of their forms, or needs a GPU to judge them.
constexpr std::string_view kLackedByRtx = "Attention DeformConv DFT NonMaxSuppression NonZero RoiAlign ScatterElements";

/// TensorRT's are faster than a generated plugin, and the others cost about one pass over their tensors either way.
constexpr std::string_view kDearToReplace = "Attention Conv ConvTranspose Einsum Gemm GRU If Loop LSTM MatMul RNN Scan";

/// TensorRT refuses the model, and nothing is left to try.
struct Unmended : Error {
  explicit Unmended(const std::string& reason) : Error("{}", reason) {}
};

/// TensorRT's own words, without the place in its sources.
std::string brief(const std::string& message) {
  constexpr size_t kLongest = 300;
  const std::string text = escape(message.substr(0, std::min(message.find(" In "), kLongest)));
  return message.size() > kLongest && message.find(" In ") > kLongest ? text + "..." : text;
}

std::string place_of(const Candidate& candidate, size_t site) {
  return fmt::format("node {} ({})", quote(candidate.labels[site]), escape(candidate.graph.node(site).op_type()));
}

std::string unmended_at(const Candidate& candidate, size_t site) {
  return fmt::format("; it starts at {}, which nothing that plugsmith has mends", place_of(candidate, site));
}

/// It follows TensorRT's name.
std::string fault_of(const Candidate& candidate, const checks::WrongLayers& wrong) {
  switch (wrong.kind) {
    case Kind::kLayer: return "computes it wrongly";
    case Kind::kPrecision: return "computes it wrongly in 16 bits";
    case Kind::kRange: return "computes it in float16, which its values overflow";
    case Kind::kFusion: break;
  }
  return fmt::format("is wrong where it fuses the {} from {} to {}", count_of(wrong.sites.size(), "node"),
                     quote(candidate.labels[wrong.sites.front()]), quote(candidate.labels[wrong.sites.back()]));
}

}  // namespace

void Healer::mend_refusals() {
  const auto& found = trials_.tensorrt().find();
  if (!found || !found->builds) {
    return;
  }
  result_.tensorrt = found->name();
  candidate_.reset();
  try {
    while (!is_accepted()) {
    }
  } catch (const Untried& untried) {
    result_.status = "skipped";
    result_.reason = untried.what();
  } catch (const Unmended& unmended) {
    result_.status = "refused";
    result_.reason = unmended.what();
    const runtime::Refusal& refusal = last_refusal_.value();
    result_.has_died = refusal.has_died;
    result_.log = project::Cache().folder() / "logs" / (hash_of(refusal.log).substr(0, 12) + ".log");
    write_file(result_.log, refusal.log);
  }
  trials_.tensorrt().unload_builder();
}

/// One round. If TensorRT refuses the model, the next one has more to go by.
bool Healer::is_accepted() {
  plan::Options wanted = wanted_;
  wanted.blames.insert(wanted.blames.end(), stand_ins_.begin(), stand_ins_.end());
  plan::Plan plan = trials_.plan(wanted);
  for (const plan::Diagnosis& left : plan.with(plan::Remedy::kNone)) {
    if (std::ranges::count(stand_ins_, left.name, &plan::Blame::node) > 0) {
      throw Untried("it lacks " + left.op_type);
    }
  }
  std::unique_ptr<Candidate> candidate = trials_.prepare(std::move(plan));
  const bool only_parses = candidate->engine.effort.only_parses;
  note(fmt::format("asking {} to {} the model; --no-engine leaves that out", result_.tensorrt,
                   only_parses ? "parse" : "build"));
  last_refusal_ = ask(*candidate);
  if (last_refusal_) {
    if (builds_without_preview(*candidate)) {
      wanted_.faster_dynamic_shapes = false;
    } else {
      blame_refusal(*candidate);
    }
    return false;
  }
  result_.status = only_parses ? "parsed" : "accepted";
  result_.reason = only_parses ? "its builder must know the inputs' shapes; add --opt-shapes or --input" : "";
  if (!only_parses && stand_ins_.empty()) {
    candidate_ = std::move(candidate);
  }
  first_refusal_.reset();
  return true;
}

std::optional<runtime::Refusal> Healer::ask(Candidate& candidate, model::Model* part) {
  const int seconds = trials_.options().heal_seconds;
  if (last_refusal_ && first_refusal_ && Clock::now() - *first_refusal_ > std::chrono::seconds(seconds)) {
    throw Unmended(
        fmt::format("{}; the search for the cause took all {} s of --heal-timeout", last_refusal_->what(), seconds));
  }
  ++result_.builds;
  std::optional<runtime::Refusal> refusal = trials_.build(candidate, part);
  if (refusal && !first_refusal_) {
    first_refusal_ = Clock::now();
  }
  return refusal;
}

/// With faster dynamic shapes, TensorRT 8.6 fuses long runs of layers that it may then fail to compile. The cause can
/// lie far before them, in the making of a size, where bisection does not find it.
bool Healer::builds_without_preview(Candidate& candidate) {
  const bool is_of_fusion = std::string_view(last_refusal_.value().what()).find("{ForeignNode[") != std::string::npos;
  const bool is_dynamic = !candidate.profile.value().trtexec_flags().empty();
  if (!is_of_fusion || !is_dynamic || !wanted_.faster_dynamic_shapes ||
      !wanted_.target.previews_faster_dynamic_shapes()) {
    return false;
  }
  note("  trying it without the preview feature fasterDynamicShapes0805");
  model::Model marked = candidate.rewired.model;
  model::add_metadata(marked.proto, target::kNoFasterDynamicShapesKey, "1");
  return !ask(candidate, &marked);
}

void Healer::blame_refusal(Candidate& candidate) {
  const runtime::Refusal& refusal = last_refusal_.value();
  const auto ask_of_part = [&](model::Model part) {
    note(fmt::format("  trying {} of its {} nodes", part.proto.graph().node_size(),
                     candidate.rewired.model.proto.graph().node_size()));
    return ask(candidate, &part);
  };
  const std::vector<checks::Culprit> culprits = checks::find_culprits(candidate.graph, refusal, ask_of_part);
  if (culprits.empty() && !refusal.has_died) {
    throw Untried(fmt::format("it builds no model on this machine: {}", refusal.what()));
  }
  const auto blame_for = [&](size_t site, const checks::Culprit& culprit) {
    return blame(candidate, site, {.reason = fmt::format("{} says: {}", result_.tensorrt, brief(culprit.reason))});
  };
  bool has_learned = false;
  for (const checks::Culprit& culprit : culprits) {
    has_learned |= blame_for(culprit.site, culprit);
  }
  for (const size_t site : culprits.empty() ? std::vector<size_t>() : nodes_refused_alike(candidate, culprits[0])) {
    has_learned |= blame_for(site, culprits[0]);
  }
  if (!has_learned && !culprits.empty() && widened_.insert(candidate.labels[culprits[0].site]).second) {
    for (const size_t site : checks::neighbours_of(candidate.graph.sites()[culprits[0].site])) {
      has_learned |= blame_for(site, culprits[0]);
    }
  }
  if (!has_learned) {
    throw Unmended(refusal.what() + (culprits.empty() ? "" : unmended_at(candidate, culprits[0].site)));
  }
}

/// A parser that names no node costs a bisection for each. So when it has said the same of two nodes of one type, all
/// others of that type follow. The builder's messages are too general for that.
std::vector<size_t> Healer::nodes_refused_alike(const Candidate& candidate, const checks::Culprit& culprit) {
  const runtime::Refusal& refusal = last_refusal_.value();
  const std::string& op_type = candidate.graph.node(culprit.site).op_type();
  if (!refusal.is_of_parser || !refusal.reasons.empty()) {
    return {};
  }
  const std::string& first =
      first_refused_.try_emplace({op_type, culprit.reason}, candidate.labels[culprit.site]).first->second;
  std::vector<size_t> sites;
  for (size_t site = 0; first != candidate.labels[culprit.site] && site < candidate.graph.size(); ++site) {
    if (site != culprit.site && candidate.graph.node(site).op_type() == op_type) {
      sites.push_back(site);
    }
  }
  return sites;
}

checks::OutputCheck Healer::mend_results(const checks::Result& checked) {
  const Options& options = trials_.options();
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(options.bisect_seconds);
  checks::OutputCheck check = trials_.compare(*candidate_, checked);
  while (check.status == "failed") {
    note("the engine is wrong; looking for the cause");
    const auto reproducer = std::make_shared<ScratchFolder>(fs::temp_directory_path());
    const checks::WrongLayers wrong =
        checks::find_wrong_layers(candidate_->whole, candidate_->graph, trials_.tensorrt(), candidate_->engine,
                                  candidate_->profile.value(), options.checks, reproducer->path(), deadline);
    result_.builds += wrong.builds;
    if (wrong.sites.empty()) {
      check.reason += "; its cause was not found, since " + wrong.evidence;
      break;
    }
    WrongResult& found = result_.wrong_results.emplace_back(wrong.kind, wrong.evidence);
    for (const size_t site : wrong.sites) {
      found.nodes.push_back(candidate_->labels[site]);
    }
    found.reproducer = fs::is_empty(reproducer->path()) ? nullptr : reproducer;
    if (!cure(wrong, fmt::format("{} {}", result_.tensorrt, fault_of(*candidate_, wrong)))) {
      check.reason += unmended_at(*candidate_, wrong.sites.back());
      break;
    }
    mend_refusals();
    if (!can_run()) {
      check.reason += "; the cure could not be tried: " + result_.reason;
      break;
    }
    check = trials_.compare(*candidate_, checked);
  }
  return check;
}

/// A plugin fuses with nothing, so one at either end of a fusion is a barrier to it.
bool Healer::cure(const checks::WrongLayers& wrong, const std::string& reason) {
  const auto blame_as = [&](size_t site, plan::Cure cure) {
    return blame(*candidate_, site, {.reason = reason, .verdict = target::Verdict::kWrong, .cure = cure});
  };
  bool has_learned = false;
  if (wrong.kind == Kind::kPrecision || wrong.kind == Kind::kRange) {
    for (const size_t site : wrong.sites) {
      has_learned |= blame_as(site, plan::Cure::kFloat32);
    }
  }
  size_t first_choice = wrong.sites.back();
  size_t second_choice = wrong.sites.front();
  if (model::is_standard(candidate_->graph.node(first_choice), kDearToReplace)) {
    std::swap(first_choice, second_choice);
  }
  const plan::Cure cure = wrong.kind == Kind::kLayer ? plan::Cure::kRewrite : plan::Cure::kPlugin;
  return has_learned || blame_as(first_choice, cure) || blame_as(second_choice, cure);
}

/// Rewrites get the first turn at a node, and a plugin the second. Says whether there was a turn left.
bool Healer::blame(const Candidate& candidate, size_t site, plan::Blame blame) {
  const onnx::NodeProto& node = candidate.graph.node(site);
  if (node.domain() == model::kPluginDomain) {
    return false;
  }
  blame.node = candidate.labels[site];
  blame.op_type = node.op_type();
  const bool is_own_lack = trials_.installation().is_rtx && blame.verdict == target::Verdict::kRefused &&
                           model::is_standard(node, kLackedByRtx);
  std::vector<plan::Blame>& blames = is_own_lack ? stand_ins_ : wanted_.blames;
  const bool widens = blame.cure == plan::Cure::kFloat32;
  const auto known = std::ranges::find_if(blames, [&](const plan::Blame& one) {
    return one.node == blame.node && one.op_type == blame.op_type && (one.cure == plan::Cure::kFloat32) == widens;
  });
  if (known != blames.end()) {
    return !widens && std::exchange(known->cure, plan::Cure::kPlugin) != plan::Cure::kPlugin;
  }
  note(fmt::format("  {}: {}", place_of(candidate, site), blame.reason));
  blames.push_back(std::move(blame));
  return true;
}

}  // namespace plugsmith::pipeline

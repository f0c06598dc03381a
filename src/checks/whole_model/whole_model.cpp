#include "checks/whole_model/whole_model.h"

#include "base/text.h"
#include "checks/whole_model/replacements.h"
#include "model/definitions.h"
#include "vendor/definitions.h"

namespace plugsmith::checks {
namespace {

using model::TensorNames;

template <class List>
bool are_equal(const List& a, const List& b) {
  return std::ranges::equal(
      a, b, [](const auto& x, const auto& y) { return x.SerializeAsString() == y.SerializeAsString(); });
}

/// Whether the two have the same nodes and weights. External data counts as equal if both have it in one place.
bool are_one_model(const model::Model& a, const model::Model& b) {
  const bool has_data = std::ranges::any_of(a.proto.graph().initializer(), [](const onnx::TensorProto& tensor) {
    return tensor.data_location() == onnx::TensorProto::EXTERNAL;
  });
  return are_equal(a.proto.graph().node(), b.proto.graph().node()) &&
         are_equal(a.proto.functions(), b.proto.functions()) &&
         are_equal(a.proto.graph().initializer(), b.proto.graph().initializer()) &&
         model::opset_of(a.proto.opset_import(), "") == model::opset_of(b.proto.opset_import(), "") &&
         (!has_data || a.path.parent_path() == b.path.parent_path());
}

/// The tensors at which the two models are compared.
struct Frontier {
  TensorNames names;
  TensorNames hidden;  ///< Those that only TensorRT can compute
  std::string gap;     ///< What lies beyond them, and is not the same in both
};

/// The outputs. If some follow from a node that only TensorRT can run, what goes into that part stands for them.
Frontier find_frontier(const Subject& subject, const onnx::ModelProto& original, const runtime::Plugins& plugins) {
  const onnx::ModelProto& rewired = subject.model.proto;
  Frontier frontier;
  frontier.hidden = model::downstream_of(
      rewired, [&](const onnx::NodeProto& node) { return is_opaque(node, plugins, subject.registry.operators); });
  const TensorNames& hidden = frontier.hidden;
  const TensorNames computed = model::computed_tensors(rewired.graph());
  std::set<std::string> unchanged;
  for (const onnx::NodeProto& node : hidden.empty() ? model::Nodes() : original.graph().node()) {
    unchanged.insert(node.SerializeAsString());
  }
  for (const onnx::NodeProto& node : rewired.graph().node()) {
    if (std::ranges::none_of(node.output(), [&](const std::string& name) { return hidden.contains(name); })) {
      continue;
    }
    for (const std::string& name : model::reads_of(node)) {
      if (computed.contains(name) && !hidden.contains(name)) {
        frontier.names.insert(name);
      }
    }
    if (!unchanged.contains(node.SerializeAsString()) && frontier.gap.empty()) {
      frontier.gap = fmt::format("{} needs a plugin that cannot run here", model::place_of(node));
    }
  }
  for (const auto* graph : {&rewired.graph(), &original.graph()}) {
    for (const onnx::ValueInfoProto& output : graph->output()) {
      if (!hidden.contains(output.name()) && (graph == &rewired.graph() || computed.contains(output.name()))) {
        frontier.names.insert(output.name());
      }
    }
  }
  return frontier;
}

/// The first tensors after the original's random nodes that the rewired model has too. The original gets their values
/// from that, so that both go on from the same draws.
TensorNames find_draws(const onnx::ModelProto& rewired, const onnx::ModelProto& original) {
  const TensorNames shared = model::computed_tensors(rewired.graph());
  TensorNames draws = model::downstream_of(original, model::is_random, shared);
  std::erase_if(draws, [&](const std::string& name) { return !shared.contains(name); });
  return draws;
}

class ModelCheck {
 public:
  ModelCheck(const WholeModel& whole, const Settings& settings, const Result& result)
      : whole_(whole),
        subject_(whole.subject),
        plugins_(subject_.setup),
        judge_(subject_, "the model", settings.tolerance, whole.precision) {
    judge_.admit_evaluator(result);
    judge_.expect_change(whole.is_requantized);
  }

  /// {"check", "nodes_run", "shapes"}
  Json run() {
    const onnx::ModelProto& proto = subject_.model.proto;
    const onnx::ModelProto& original = whole_.baseline ? whole_.baseline->model.proto : proto;
    const Frontier frontier = find_frontier(subject_, original, plugins_);
    if (whole_.baseline) {
      runner_.emplace(*whole_.baseline, subject_, plugins_, frontier.names);
      draws_ = find_draws(proto, original);
      expect_common_outputs(frontier);
      const bool is_exact = whole_.precision == Precision::kFloat32 && !whole_.is_requantized;
      if (is_exact && !whole_.baseline->is_the_users && !whole_.baseline->uses_stored_nodes) {
        replacements_.emplace(subject_, *whole_.baseline, frontier.hidden);
      }
    }
    Execution rewired(model::cut_out(subject_.model, wanted_tensors(frontier)), plugins_, subject_.registry.operators,
                      *subject_.python, {.target = whole_.target});
    const bool is_unchanged = whole_.baseline && !whole_.baseline->uses_stored_nodes && !rewired.is_narrowed() &&
                              !subject_.reference.values && are_one_model(subject_.model, whole_.baseline->model);
    const bool lacks_shapes =
        !subject_.inputs && subject_.shapes.empty() && whole_.known_shapes.empty() &&
        (runtime::has_dynamic_inputs(proto.graph()) || !runtime::shape_tensors(proto.graph()).empty());
    std::string gap;
    if (!is_unchanged || lacks_shapes) {  // A run also finds shapes that the model takes.
      gap = compare(rewired);
    }
    OutputCheck& check = judge_.check();
    if (whole_.baseline && model::any_node(original.graph().node(), vendor::has_only_definition)) {
      check.notes.insert("ONNX Runtime lacks some of the original's operators, so plugsmith's definitions stood in");
    }
    if (is_unchanged) {
      check = {.status = "passed", .references = {whole_.baseline->name}, .notes = {"it is unchanged"}};
    } else if (check.status != "failed") {
      conclude(gap.empty() ? frontier.gap : gap, expectation_gap(frontier));
    }
    return {{"check", check}, {"nodes_run", rewired.plugin_nodes_run()}, {"shapes", shapes_}};
  }

 private:
  void expect_common_outputs(const Frontier& frontier) const {
    if (runner_->names().empty() && !frontier.names.empty() && whole_.baseline->is_the_users) {
      throw Error("--reference: expected a model that computes one of {}, but {} has no tensor of those names",
                  quote_all({frontier.names.begin(), frontier.names.end()}), whole_.baseline->model.path.string());
    }
  }

  TensorNames wanted_tensors(const Frontier& frontier) const {
    TensorNames names = frontier.names;
    names.insert(draws_.begin(), draws_.end());
    names.merge(replacements_ ? replacements_->boundary() : TensorNames());
    if (subject_.reference.values) {
      for (const auto& [name, array] : *subject_.reference.values) {
        if (!frontier.hidden.contains(name)) {
          names.insert(name);
        }
      }
    }
    return names;
  }

  /// Why one of the tensors in --expect was not compared, if one was not.
  std::string expectation_gap(const Frontier& frontier) const {
    for (const std::string& name : frontier.hidden) {
      if (subject_.reference.values && subject_.reference.values->contains(name)) {
        return fmt::format("{} in --expect follows from a plugin that cannot run here", quote(name));
      }
    }
    return "";
  }

  /// Gives what kept it from comparing, if anything did.
  std::string compare(Execution& rewired) {
    const onnx::GraphProto& graph = subject_.model.proto.graph();
    ModelCases found;
    if (runner_ && !runner_->names().empty()) {
      found = find_model_cases(whole_, *runner_, plugins_, 2);
    }
    if (subject_.reference.values && found.cases.empty()) {
      found = {{{subject_.inputs.value(), {}}}, ""};
    }
    for (ModelCase& test : found.cases) {
      if (shapes_.empty()) {
        shapes_ = runtime::shapes_of(graph, test.inputs);
      }
      const size_t overflows = rewired.overflows().size();
      Arrays outputs;
      try {
        outputs = rewired.run(test.inputs);
      } catch (const Error& error) {
        if (test.expected.empty() || subject_.incomplete) {
          return error.what();
        }
        judge_.check().fail("model", fmt::format("on {}, {} runs, but the rewired one does not: {}",
                                                 test.describe(graph), whole_.baseline->name, error.what()));
        break;
      }
      if (test.is_generated && rewired.overflows().size() > overflows) {
        found.obstacle = "generated inputs overflow a sparse layer's capacity; pass --input";
        continue;
      }
      share_draws(outputs, test);
      judge_.judge(outputs, test, runner_ ? &*runner_ : nullptr);
      if (replacements_ && !test.expected.empty()) {
        replacements_->compare(outputs, rewired.is_narrowed(), test, runner_.value(), plugins_, judge_);
      }
      if (judge_.check().status == "failed") {
        break;
      }
    }
    return judge_.check().status.empty() ? found.obstacle : "";
  }

  void share_draws(const Arrays& outputs, ModelCase& test) {
    if (draws_.empty() || test.expected.empty()) {
      return;
    }
    for (const std::string& name : draws_) {
      test.inputs[name] = outputs.at(name);
    }
    test.expected = runner_->evaluate(test.inputs);
    judge_.check().notes.insert("both models were given the same random draws");
  }

  void conclude(std::string gap, const std::string& unmet) {
    OutputCheck& check = judge_.check();
    const bool is_users_word = subject_.reference.values && check.status == "passed";
    if (whole_.baseline && !whole_.baseline->is_the_users) {
      const std::vector<std::string> outputs = output_names(subject_.model.proto.graph());
      for (const std::string& name : output_names(whole_.baseline->model.proto.graph())) {
        if (std::ranges::count(outputs, name) == 0) {
          check.fail("shape", fmt::format("the model lacks the original's output {}", quote(name)));
          return;
        }
      }
      gap = gap.empty() ? whole_.baseline->gap : gap;
    }
    if (!unmet.empty() || (!gap.empty() && !is_users_word)) {
      check.status = "skipped";
      check.reason = unmet.empty() ? gap : unmet;
    } else if (check.status.empty()) {  // Only TensorRT can run it, and no node before that part.
      check = {.status = "passed", .references = {whole_.baseline.value().name}, .notes = {"its nodes are unchanged"}};
    }
  }

  const WholeModel& whole_;
  const Subject& subject_;
  runtime::Plugins plugins_;
  OutputJudge judge_;
  std::optional<BaselineRunner> runner_;
  std::optional<Replacements> replacements_;
  TensorNames draws_;
  runtime::InputShapes shapes_;
};

/// The user's own reference also speaks for the plugins that nothing else could be compared with.
void attribute(const WholeModel& whole, const std::map<std::string, std::string>& nodes_run, Result& result) {
  const bool is_users_word = whole.subject.reference.values || (whole.baseline && whole.baseline->is_the_users);
  const OutputCheck& check = result.model;
  std::set<std::string> suspects;
  for (const auto& [node, name] : nodes_run) {
    if (!is_users_word || result.plugins[name].compared_nodes.contains(node)) {
      continue;
    }
    PluginCheck& plugin = result.plugins[name];
    suspects.insert(name);
    if (check.status == "passed") {
      plugin.compared_nodes.insert(node);
      plugin.sources.insert("the model's activations");
      plugin.oracles.insert(whole.subject.reference.name());
      plugin.max_abs_error = std::max(plugin.max_abs_error, check.max_abs_error);
    }
  }
  for (auto& [name, plugin] : result.plugins) {
    if (is_users_word && plugin.notes.erase(std::string("it ran, but ") + kNoReference) > 0 &&
        plugin.status() == "skipped" && check.status != "failed") {
      plugin.notes.insert("it ran, but no output that the reference has follows from it on these inputs");
    }
  }
  if (check.status != "failed") {
    return;
  }
  for (const std::string& name : suspects) {
    const char* fix =
        suspects.size() > 1 ? "add the plugins' own outputs to the reference, to see which is the first to differ" : "";
    result.add(name, check.kind, check.reason, fix).picture = check.picture;
  }
  if (suspects.empty()) {
    result.findings.push_back({"", check.kind, check.reason, check.picture});
  }
}

}  // namespace

void check_model(const WholeModel& whole, const Settings& settings, Result& result) {
  if (!whole.baseline && !whole.subject.reference.values) {
    return;
  }
  if (!result.findings.empty()) {
    result.model = {.status = "skipped", .reason = "a plugin has failed by itself"};
    return;
  }
  std::map<std::string, std::string> nodes_run;
  try {
    const Json answer = isolate([&] { return ModelCheck(whole, settings, result).run(); });
    result.model = answer["check"];
    result.shapes = answer["shapes"];
    nodes_run = answer["nodes_run"];
  } catch (const Fault& fault) {
    result.model.fail(fault.kind(), fmt::format("in a run of the whole model, {}", fault.what()));
  }
  whole.subject.python->stop();
  attribute(whole, nodes_run, result);
}

}  // namespace plugsmith::checks

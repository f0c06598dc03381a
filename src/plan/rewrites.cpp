#include "plan/rewrites.h"

#include "model/definitions.h"
#include "model/weights.h"
#include "plan/equivalents.h"
#include "plan/legacy.h"
#include "plan/outline.h"

namespace plugsmith::plan {
namespace {

using Proto = onnx::TensorProto;

class Rewriter {
 public:
  Rewriter(model::Graph& graph, const model::Scope& scope) : graph_(graph), scope_(scope) {}

  /// Gives what it did, or nothing.
  const char* rewrite(size_t index, const Diagnosis& diagnosis) {
    const onnx::NodeProto& node = *scope_.site(index).node;
    if (!diagnosis.problem || diagnosis.remedy != Remedy::kNone) {
      return nullptr;
    }
    if (const char* how = rewrite_legacy(graph_, index, diagnosis)) {
      return how;
    }
    if (const char* how = respell(graph_, scope_, index, diagnosis)) {
      return how;
    }
    if (model::is_standard(node, "Constant") && model::find_attribute(node, "sparse_value") != nullptr) {
      graph_.add(index, model::make_constant(node.output(0), model::values_of_constant(graph_.edit(index)).value()));
      graph_.remove(index);
      return "to a dense constant";
    }
    if (model::is_standard(node, "NonMaxSuppression") &&
        scope_.site(index).input(0).type.element() == Proto::BFLOAT16) {
      for (int input = 0; input < 2; ++input) {
        graph_.edit(index).set_input(input, graph_.add_cast(index, node.input(input), Proto::FLOAT));
      }
      return "to take float32";
    }
    if (diagnosis.is_selected) {
      return nullptr;
    }
    if (model::is_standard(node, "ScatterND") && model::string_attribute(node, "reduction", "") == "none") {
      graph_.edit(index).clear_attribute();
      return "without its attribute, which says the default";
    }
    if (fold(index)) {
      return "to its constant result";
    }
    return model::is_standard(node, "CenterCropPad") && expand(index) ? "to the nodes that ONNX defines it by"
                                                                      : nullptr;
  }

 private:
  bool fold(size_t index) {
    constexpr int64_t kMostElements = 1 << 20;
    const model::Site& site = scope_.site(index);
    const onnx::NodeProto& node = *site.node;
    const auto is_known = [&](const std::string& name) { return name.empty() || scope_.find(name).small_values(); };
    if (node.input_size() == 0 || model::is_random(node) || !model::subgraphs_of(node).empty() ||
        !std::ranges::all_of(node.input(), is_known)) {
      return false;
    }
    const compiler::Region region = outline(scope_, {index}, {});
    std::vector<model::Array> inputs;
    for (const op::Port& port : region.inputs) {
      inputs.push_back(*scope_.find(port.tensor).small_values());
    }
    try {
      const std::vector<model::Array> outputs = compiler::interpret(region, inputs, {.most_elements = kMostElements});
      for (size_t output = 0; output < region.outputs.size(); ++output) {
        graph_.add(index, model::make_constant(region.outputs[output].tensor, outputs[output]));
      }
    } catch (const Error&) {
      return false;  // The compiler says why, if it refuses the node too.
    }
    graph_.remove(index);
    return true;
  }

  bool expand(size_t index) {
    const model::Site& site = scope_.site(index);
    std::vector<onnx::TypeProto> types;
    std::ranges::transform(site.input_types(), std::back_inserter(types), &model::Type::proto);
    const auto body = model::definition_of(*site.node, site.opset, types);
    std::map<std::string, std::string> names;
    for (int input = 0; body && input < body->input_size(); ++input) {
      names[body->input(input)] = input < site.node->input_size() ? site.node->input(input) : "";
    }
    if (body) {
      names[body->output(0)] = site.node->output(0);
      graph_.add_renamed(index, body->node(), names);
      graph_.remove(index);
    }
    return body.has_value();
  }

  model::Graph& graph_;
  const model::Scope& scope_;
};

/// Adds the node, and the body's nodes that it needs, unless one of them could fail when the body is not run.
bool collect_hoistable(const model::Scope& scope, size_t index, std::set<size_t>& nodes) {
  const model::Site& site = scope.site(index);
  nodes.insert(index);
  return std::ranges::all_of(site.node->input(), [&](const std::string& name) {
    const auto producer = scope.producer(name);
    if (!producer) {
      return !site.scope->tensors.contains(name) || site.scope->outer->find(name).type.element() != Proto::UNDEFINED;
    }
    const model::Site& before = scope.site(*producer);
    const auto shaped =
        std::ranges::count_if(before.input_types(), [](const model::Type& type) { return type.rank() != 0; });
    static const std::set<std::string> harmless = {
        "Abs", "Cast", "Constant", "Equal", "Greater", "GreaterOrEqual", "Identity", "Less", "LessOrEqual", "Not"};
    return harmless.contains(before.node->op_type()) && shaped <= 1 && collect_hoistable(scope, *producer, nodes);
  });
}

/// Moves a node with a data-dependent size into the graph around its own.
bool hoist(model::Graph& graph, const model::Scope& scope, size_t index) {
  const model::Site& site = scope.site(index);
  std::set<size_t> sites;
  if (!site.in_subgraph() || !model::is_data_dependent(*site.node) || !collect_hoistable(scope, index, sites)) {
    return false;
  }
  model::Nodes nodes;
  for (const size_t own : sites) {
    *nodes.Add() = graph.edit(own);
  }
  std::map<std::string, std::string> names;
  graph.add_renamed(index, nodes, names, scope.owner);
  graph.edit_scope(scope.owner).mutable_node()->rbegin()->set_name(model::label_of(*site.node));
  for (const std::string& output : site.node->output()) {
    if (!output.empty()) {
      graph.add(index, model::make_node("Identity", {names[output]}, {output}));
      graph.may_drop(output);
    }
  }
  graph.remove(index);
  return true;
}

}  // namespace

bool rewrite(model::Graph& graph, const Diagnoses& diagnoses, std::vector<Diagnosis>& cured) {
  if (diagnoses.empty()) {
    return false;
  }
  const auto cure = [&](const Diagnosis& diagnosis, const char* how) {
    cured.push_back(diagnosis);
    cured.back().remedy = Remedy::kRewrite;
    cured.back().caveat = how;
  };
  if (const std::vector<size_t> sequences = rewrite_sequences(graph); !sequences.empty()) {
    for (const size_t index : sequences) {
      if (diagnoses.contains(index)) {
        cure(diagnoses.at(index), "to use the tensors themselves");
      }
    }
    graph.commit();  // The others wait for the types that this reveals.
    return true;
  }

  bool has_changed = false;
  for (const auto& [index, diagnosis] : diagnoses) {
    const model::Scope& scope = *graph.sites()[index].scope;
    if (hoist(graph, scope, index)) {
      has_changed = true;
    } else if (const char* how = Rewriter(graph, scope).rewrite(index, diagnosis)) {
      cure(diagnosis, how);
      has_changed = true;
    }
  }
  if (has_changed) {
    graph.commit();
  }
  return has_changed;
}

}  // namespace plugsmith::plan

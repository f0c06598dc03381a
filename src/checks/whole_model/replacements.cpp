#include "checks/whole_model/replacements.h"

#include "base/text.h"

namespace plugsmith::checks {
namespace {

using Producers = std::map<std::string, const onnx::NodeProto*>;

/// The nodes of `graph` that `other` lacks, by their outputs. Constants do not count.
Producers changed_nodes(const onnx::GraphProto& graph, const onnx::GraphProto& other) {
  const auto key_of = [](onnx::NodeProto node) {
    node.clear_name();
    return hash_of(node.SerializeAsString());
  };
  std::set<std::string> others;
  std::ranges::transform(other.node(), std::inserter(others, others.end()), key_of);
  Producers changed;
  for (const onnx::NodeProto& node : graph.node()) {
    if (!model::is_standard(node, "Constant") && !others.contains(key_of(node))) {
      for (const std::string& output : node.output()) {
        changed[output] = &node;
      }
    }
  }
  changed.erase("");
  return changed;
}

/// The changed nodes that compute a tensor from those of `boundary`, the last first.
std::vector<const onnx::NodeProto*> nodes_before(const std::string& tensor, const Producers& changed,
                                                 const model::TensorNames& boundary) {
  std::vector<const onnx::NodeProto*> nodes = {changed.at(tensor)};
  std::set<const onnx::NodeProto*> seen = {nodes[0]};
  for (size_t next = 0; next < nodes.size(); ++next) {
    for (const std::string& name : model::reads_of(*nodes[next])) {
      if (changed.contains(name) && !boundary.contains(name) && seen.insert(changed.at(name)).second) {
        nodes.push_back(changed.at(name));
      }
    }
  }
  return nodes;
}

std::string places_of(const std::vector<const onnx::NodeProto*>& nodes) {
  constexpr size_t kMostNamed = 4;
  std::string text;
  for (size_t index = 0; index < std::min(nodes.size(), kMostNamed); ++index) {
    text += (index > 0 ? ", " : "") + model::place_of(*nodes[index]);
  }
  return nodes.size() > kMostNamed ? fmt::format("{} and {} more", text, nodes.size() - kMostNamed) : text;
}

}  // namespace

Replacements::Replacements(const Subject& subject, const Baseline& baseline, const model::TensorNames& hidden)
    : subject_(subject), baseline_(baseline) {
  const onnx::GraphProto& rewired = subject.model.proto.graph();
  const Producers removed = changed_nodes(baseline.model.proto.graph(), rewired);
  const Producers added = changed_nodes(rewired, baseline.model.proto.graph());
  const std::vector<std::string> outputs = output_names(rewired);
  model::TensorNames boundary(outputs.begin(), outputs.end());
  for (const onnx::NodeProto& node : rewired.node()) {
    if (node.output_size() > 0 && !added.contains(node.output(0))) {
      std::ranges::copy(model::reads_of(node), std::inserter(boundary, boundary.end()));
    }
  }
  const Originals originals(subject.originals);
  for (const std::string& tensor : boundary) {
    if (!removed.contains(tensor) || !added.contains(tensor) || hidden.contains(tensor)) {
      continue;
    }
    std::set<std::string> stored;  // The operators that its plugins' own checks know it by
    for (const onnx::NodeProto* node : nodes_before(tensor, added, boundary)) {
      if (const onnx::FunctionProto* original = originals.find(*node)) {
        std::ranges::transform(original->node(), std::inserter(stored, stored.end()), &onnx::NodeProto::op_type);
      }
    }
    const std::vector<const onnx::NodeProto*> nodes = nodes_before(tensor, removed, boundary);
    const auto is_stored = [&](const onnx::NodeProto* node) { return stored.contains(node->op_type()); };
    by_tensor_[tensor] = {places_of(nodes), std::ranges::all_of(nodes, is_stored)};
  }
  if (std::ranges::all_of(by_tensor_, [](const auto& entry) { return entry.second.is_checked; })) {
    by_tensor_.clear();
  }
}

model::TensorNames Replacements::boundary() const {
  model::TensorNames names;
  for (const auto& [tensor, replacement] : by_tensor_) {
    names.insert(tensor);
  }
  return names;
}

void Replacements::compare(const Arrays& values, bool is_narrowed, ModelCase test, const BaselineRunner& whole,
                           const runtime::Plugins& plugins, OutputJudge& outputs) const {
  const bool has_failed = outputs.check().status == "failed";
  model::TensorNames names;
  for (const auto& [tensor, replacement] : by_tensor_) {
    const bool is_compared = replacement.is_checked || test.expected.contains(tensor);
    if (has_failed || !(is_compared || (is_narrowed && model::size_of(values.at(tensor).element) == 8))) {
      names.insert(tensor);
    }
  }
  if (names.empty()) {
    return;
  }
  Baseline apart{whole.lowered(),
                 baseline_.name};  // Its nodes read a copy of each boundary tensor, which the rewired model then gives.
  model::Nodes nodes;
  for (onnx::NodeProto& node : *apart.model.proto.mutable_graph()->mutable_node()) {
    for (std::string& input : *node.mutable_input()) {
      input += by_tensor_.contains(input) ? " (rewired)" : "";
    }
    for (const std::string& output : (*nodes.Add() = std::move(node)).output()) {
      if (by_tensor_.contains(output)) {
        *nodes.Add() = model::make_node("Identity", {output}, {output + " (rewired)"});
        test.inputs[output + " (rewired)"] = values.at(output);
      }
    }
  }
  apart.model.proto.mutable_graph()->mutable_node()->Swap(&nodes);
  const BaselineRunner runner(apart, subject_, plugins, names);
  try {
    test.expected = runner.evaluate(test.inputs);
  } catch (const Error& error) {
    outputs.check().notes.insert(fmt::format("the replacements were not compared one by one: {}", error.what()));
    return;
  }
  const OutputComparison comparison = outputs.compare_with_baseline(values, test, runner);
  if (comparison.result.kind.empty()) {
    return;
  }
  if (!has_failed) {
    outputs.record(comparison, baseline_.name, test, "a replacement");
  }
  outputs.check().reason += "; the fault is in what replaced " + by_tensor_.at(comparison.tensor).nodes;
}

}  // namespace plugsmith::checks

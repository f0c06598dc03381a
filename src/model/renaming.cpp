#include "model/renaming.h"

namespace plugsmith::model {

std::string Renaming::resolve(const std::string& name) const {
  for (const Renaming* scope = this; scope != nullptr; scope = scope->outer_) {
    if (const auto found = scope->names_.find(name); found != scope->names_.end()) {
      return found->second;
    }
  }
  return name;
}

void Renaming::define(std::string& name) {
  if (name.empty()) {
    return;
  }
  if (!names_.contains(name)) {
    names_[name] = new_name_(name);
  }
  name = names_[name];
}

void Renaming::apply(Nodes& nodes) {
  for (onnx::NodeProto& node : nodes) {
    const std::string label = label_of(node);
    for (std::string& input : *node.mutable_input()) {
      input = resolve(input);
    }
    for (onnx::GraphProto* graph : subgraphs_of(node)) {
      Renaming(new_name_, this).apply(*graph);
    }
    for (std::string& output : *node.mutable_output()) {
      define(output);
    }
    if (label_of(node) != label) {
      add_metadata(node, kLabelKey, label);
    }
  }
}

void Renaming::apply(onnx::GraphProto& graph) {
  for (onnx::ValueInfoProto& input : *graph.mutable_input()) {
    define(*input.mutable_name());
  }
  for (onnx::TensorProto& initializer : *graph.mutable_initializer()) {
    define(*initializer.mutable_name());
  }
  for (onnx::SparseTensorProto& initializer : *graph.mutable_sparse_initializer()) {
    define(*initializer.mutable_values()->mutable_name());
  }
  apply(*graph.mutable_node());
  for (auto* values : {graph.mutable_output(), graph.mutable_value_info()}) {
    for (onnx::ValueInfoProto& value : *values) {
      value.set_name(resolve(value.name()));
    }
  }
}

std::vector<std::string> names_defined_by(const onnx::GraphProto& graph) {
  std::vector<std::string> names;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    names.push_back(input.name());
  }
  for (const onnx::TensorProto& initializer : graph.initializer()) {
    names.push_back(initializer.name());
  }
  for (const onnx::SparseTensorProto& initializer : graph.sparse_initializer()) {
    names.push_back(initializer.values().name());
  }
  for (const onnx::NodeProto& node : graph.node()) {
    names.insert(names.end(), node.output().begin(), node.output().end());
  }
  return names;
}

Names tensor_names_of(const onnx::GraphProto& graph) {
  Names names;
  const auto add = [&](const onnx::GraphProto& own) {
    for (const std::string& name : names_defined_by(own)) {
      names.add(name);
    }
  };
  add(graph);
  for_each_node(graph.node(), [&](const onnx::NodeProto& node) {
    for (const onnx::GraphProto* body : subgraphs_of(node)) {
      add(*body);
    }
  });
  return names;
}

void make_names_unique(onnx::GraphProto& graph) {
  Names names = tensor_names_of(graph);
  const std::vector<std::string> own = names_defined_by(graph);
  std::unordered_set<std::string> taken(own.begin(), own.end());
  const auto new_name = [&](const std::string& name) { return taken.insert(name).second ? name : names.fresh(name); };
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (onnx::GraphProto* body : subgraphs_of(node)) {
      Renaming(new_name).apply(*body);
    }
  }
}

}  // namespace plugsmith::model

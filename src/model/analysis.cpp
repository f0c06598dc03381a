#include "model/analysis.h"

#include "model/definitions.h"
#include "model/weights.h"

namespace plugsmith::model {
namespace {

/// Records what a node's outputs inherit from its inputs.
void propagate(const Site& site, Scope& scope, std::deque<onnx::TensorProto>& constants) {
  const onnx::NodeProto& node = *site.node;
  const std::vector<std::string> reads = reads_of(node);
  const bool is_static = reads_only_shape(node) ||
                         (!is_random(node) && std::all_of(reads.begin(), reads.end(), [&](const std::string& name) {
                           return scope.find(name).is_static;
                         }));
  for (const std::string& name : node.output()) {
    if (name.empty()) {
      continue;
    }
    Scope::Tensor& output = scope.tensors[name];
    output.is_static = is_static;
    output.producer = &node;
    if (is_standard(node, "Constant")) {
      const onnx::AttributeProto* value = find_attribute(node, "value");
      output.is_constant = true;
      const auto listed =
          value == nullptr && find_attribute(node, "sparse_value") == nullptr ? values_of_constant(node) : std::nullopt;
      output.values = value != nullptr ? &value->t() : listed ? &constants.emplace_back(*listed) : nullptr;
    } else if (is_standard(node, "Identity")) {
      output.is_constant = site.input(0).is_constant;
      output.values = site.input(0).values;
    }
  }
}

}  // namespace

const Scope::Tensor& Scope::find(const std::string& name) const {
  static const Tensor unknown;
  if (const auto found = tensors.find(name); found != tensors.end()) {
    return found->second;
  }
  return outer != nullptr ? outer->find(name) : unknown;
}

bool Site::in_loop() const {
  for (const Scope* own = scope; own->outer != nullptr; own = own->outer) {
    if (own->graph->input_size() > 0) {  // The branches of an If have none.
      return true;
    }
  }
  return false;
}

std::vector<Type> Site::input_types() const {
  std::vector<Type> types;
  types.reserve(node->input_size());
  for (int index = 0; index < node->input_size(); ++index) {
    types.push_back(input(index).type);
  }
  return types;
}

std::optional<Array> Scope::Tensor::small_values() const {
  const bool readable = values != nullptr && has_values(*values) && size_of(element_of(*values)) > 0;
  return readable ? std::optional(read_tensor(*values, {})) : std::nullopt;
}

Analysis::Analysis(onnx::ModelProto model, const Inference& more) : model_(std::move(model)) {
  infer_types(model_, more);
  collect(model_.graph(), nullptr);
}

std::vector<std::vector<size_t>> Analysis::sites_by_graph() const {
  std::unordered_map<const Scope*, size_t> positions;
  std::vector<std::vector<size_t>> graphs;
  for (size_t index = 0; index < sites_.size(); ++index) {
    const size_t position = positions.try_emplace(sites_[index].scope, graphs.size()).first->second;
    graphs.resize(positions.size());
    graphs[position].push_back(index);
  }
  return graphs;
}

void Analysis::collect(const onnx::GraphProto& graph, const Scope* outer) {
  Scope& scope = scopes_.emplace_back(Scope{outer, &graph, {}});
  for (const auto* list : {&graph.input(), &graph.value_info(), &graph.output()}) {
    for (const onnx::ValueInfoProto& value : *list) {
      if (value.type().value_case() != onnx::TypeProto::VALUE_NOT_SET) {
        scope.tensors[value.name()].type = Type(&value.type());
      }
    }
  }
  for (const onnx::ValueInfoProto& input : graph.input()) {
    scope.tensors[input.name()].is_model_input = outer == nullptr;
  }
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    const auto& type = initializer_types_.emplace_back(tensor_type(element_of(tensor), extents_of(tensor)));
    scope.tensors[tensor.name()] = {Type(&type), true, true, &tensor};
  }
  for (const onnx::NodeProto& node : graph.node()) {
    sites_.push_back({&node, &scope, opset_of(model_.opset_import(), "")});
    propagate(sites_.back(), scope, constants_);
    for (const onnx::GraphProto* subgraph : subgraphs_of(node)) {
      collect(*subgraph, &scope);
    }
  }
}

}  // namespace plugsmith::model

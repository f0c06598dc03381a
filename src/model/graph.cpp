#include "model/graph.h"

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
  const bool varies = !reads_only_shape(node) &&
                      std::ranges::any_of(reads, [&](const std::string& name) { return scope.find(name).varies; });
  for (const std::string& name : node.output()) {
    if (name.empty()) {
      continue;
    }
    Scope::Tensor& output = scope.tensors[name];
    output.is_static = is_static;
    output.varies = varies;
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

std::optional<Array> Scope::Tensor::known_values() const {
  return values == nullptr && deduced != nullptr ? whole_values(*deduced, type) : small_values();
}

std::optional<size_t> Scope::producer(const std::string& name) const {
  const auto found = producers_.find(name);
  return found != producers_.end() ? std::optional(found->second) : std::nullopt;
}

const std::vector<size_t>& Scope::readers(const std::string& name) const {
  static const std::vector<size_t> none;
  const auto found = readers_.find(name);
  return found != readers_.end() ? found->second : none;
}

/// It goes backwards, so that it knows of a node's outputs whether they become shapes.
void Scope::connect() {
  for (const onnx::ValueInfoProto& output : graph->output()) {
    outputs_.insert(output.name());
  }
  std::unordered_set<std::string> shapes;
  for (auto index = sites.rbegin(); index != sites.rend(); ++index) {
    const onnx::NodeProto& node = *site(*index).node;
    for (const std::string& name : node.output()) {
      producers_[name] = *index;
      if (shapes.contains(name)) {
        shape_makers_.insert(*index);
      }
    }
    for (const std::string& name : reads_of(node)) {
      readers_[name].push_back(*index);
    }
    // A loop runs on the device in any case, so its inputs may be a plugin's.
    const bool passes_on = makes_shape(*index) && !reads_only_shape(node) && !is_standard(node, "Loop Scan");
    for (int input = 0; input < node.input_size(); ++input) {
      if (has_input(node, input) && (is_shape_operand(node, input) || passes_on)) {
        shapes.insert(node.input(input));
      }
    }
  }
  producers_.erase("");
}

std::vector<NodeId> Graph::origins(NodeId id) const {
  const auto found = origins_.find(id);
  return found != origins_.end() ? found->second : std::vector{id};
}

std::vector<const Scope*> Graph::bodies(size_t site) const {
  const auto found = inferred().bodies.find(site);
  return found != inferred().bodies.end() ? found->second : std::vector<const Scope*>();
}

size_t Graph::end_of(size_t site) const {
  size_t end = site + 1;
  for (const onnx::GraphProto* body : subgraphs_of(*sites().at(site).node)) {
    for_each_node(body->node(), [&](const onnx::NodeProto& /*node*/) { ++end; });
  }
  return end;
}

const Graph::Inferred& Graph::inferred() const {
  if (inferred_ == nullptr) {
    auto inferred = std::make_unique<Inferred>();
    inferred->model = without_weights(model_);
    inferred->deductions = infer_types(inferred->model, inference_);
    collect(inferred->model.graph(), nullptr, *inferred);
    inferred_ = std::move(inferred);
  }
  return *inferred_;
}

void Graph::collect(const onnx::GraphProto& graph, const Scope* outer, Inferred& inferred) const {
  Scope& scope = inferred.scopes.emplace_back();
  scope.outer = outer;
  if (outer != nullptr) {
    scope.owner = outer->sites.back();
    inferred.bodies[scope.owner].push_back(&scope);
  }
  scope.graph = &graph;
  scope.opsets = &inferred.model.opset_import();
  scope.all_sites_ = &inferred.sites;
  for (const auto* list : {&graph.input(), &graph.value_info(), &graph.output()}) {
    for (const onnx::ValueInfoProto& value : *list) {
      if (value.type().value_case() != onnx::TypeProto::VALUE_NOT_SET) {
        scope.tensors[value.name()].type = Type(&value.type());
      }
    }
  }
  for (const onnx::ValueInfoProto& input : graph.input()) {
    scope.tensors[input.name()].is_model_input = outer == nullptr;
    scope.tensors[input.name()].varies = outer != nullptr;
  }
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    const auto& type = inferred.initializer_types.emplace_back(tensor_type(element_of(tensor), extents_of(tensor)));
    scope.tensors[tensor.name()] = {Type(&type), true, true, &tensor};
  }
  for (const onnx::NodeProto& node : graph.node()) {
    scope.sites.push_back(inferred.sites.size());
    inferred.sites.push_back({&node, &scope, opset_of(*scope.opsets, ""), id(scope.sites.back())});
    propagate(inferred.sites.back(), scope, inferred.constants);
    if (const auto values = inferred.deductions.values.find(&node); values != inferred.deductions.values.end()) {
      scope.tensors[node.output(0)].deduced = &values->second;
    }
    if (const auto error = inferred.deductions.errors.find(&node); error != inferred.deductions.errors.end()) {
      inferred.sites.back().error = error->second;
    }
    for (const onnx::GraphProto* subgraph : subgraphs_of(node)) {
      collect(*subgraph, &scope, inferred);
    }
  }
  scope.connect();
}

}  // namespace plugsmith::model

#include "plan/patch.h"

namespace plugsmith::plan {
namespace {

/// The node keeps what its subgraphs hold.
void overwrite(onnx::NodeProto& node, onnx::NodeProto replacement) {
  const std::vector<onnx::GraphProto*> bodies = model::subgraphs_of(node);
  const std::vector<onnx::GraphProto*> new_bodies = model::subgraphs_of(replacement);
  for (size_t index = 0; index < std::min(bodies.size(), new_bodies.size()); ++index) {
    bodies[index]->mutable_input()->Swap(new_bodies[index]->mutable_input());
    bodies[index]->mutable_output()->Swap(new_bodies[index]->mutable_output());
    new_bodies[index]->Swap(bodies[index]);
  }
  node.Swap(&replacement);
}

}  // namespace

void Patch::append(Patch other) {
  std::ranges::move(other.removed, std::back_inserter(removed));
  std::ranges::move(other.nodes, std::back_inserter(nodes));
  std::ranges::move(other.weights, std::back_inserter(weights));
  std::ranges::move(other.inputs, std::back_inserter(inputs));
  std::ranges::move(other.outputs, std::back_inserter(outputs));
}

onnx::NodeProto without_bodies(const onnx::NodeProto& node) {
  onnx::NodeProto copy = node;
  for (onnx::GraphProto* body : model::subgraphs_of(copy)) {
    body->clear_node();
    body->clear_initializer();
  }
  return copy;
}

void apply_patches(model::Graph& graph, std::span<const Patch* const> patches) {
  std::unordered_map<model::NodeId, onnx::NodeProto*> added;
  onnx::GraphProto& main = *graph.model().proto.mutable_graph();
  const auto site_of = [](model::NodeId id) { return static_cast<size_t>(id); };
  const auto scope_of = [&](const ScopeId& scope) -> onnx::GraphProto& {
    if (!scope.owner) {
      return main;
    }
    onnx::NodeProto& owner = added.contains(*scope.owner) ? *added.at(*scope.owner) : graph.edit(site_of(*scope.owner));
    return *model::subgraphs_of(owner).at(scope.position);
  };

  for (const Patch* patch : patches) {
    for (const model::NodeId id : patch->removed) {
      graph.remove(site_of(id));
    }
    for (const Patch::Node& node : patch->nodes) {
      if (site_of(node.id) >= graph.size()) {
        added[node.id] = &graph.add(scope_of(node.scope), node.proto, node.id);
        continue;
      }
      for (const std::string& name : model::reads_of(graph.node(site_of(node.id)))) {
        graph.may_drop(name);
      }
      overwrite(graph.edit(site_of(node.id)), node.proto);
    }
    for (const Patch::Weight& weight : patch->weights) {
      graph.add_initializer(scope_of(weight.scope), weight.proto.name(), weight.proto);
    }
    main.mutable_input()->Add(patch->inputs.begin(), patch->inputs.end());
    main.mutable_output()->Add(patch->outputs.begin(), patch->outputs.end());
  }
  graph.commit();
}

}  // namespace plugsmith::plan

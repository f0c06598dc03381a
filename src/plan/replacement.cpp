#include "plan/replacement.h"

#include "base/disjoint_sets.h"

namespace plugsmith::plan {
namespace {

using model::NodeId;

/// The smallest change: of one node, one weight, one input or output, or one plugin call.
struct Change {
  std::vector<NodeId> nodes = {};         ///< Changes that share one of these belong together,
  std::vector<std::string> tensors = {};  ///< and so do those that share one of these.
  Patch patch = {};
  std::vector<PluginCall> calls = {};
};

class Differ {
 public:
  Differ(const Inventory& before, const model::Graph& graph) : before_(before), after_(graph), graph_(graph) {
    for (size_t site = 0; site < after_.nodes.size(); ++site) {
      sites_[after_.nodes[site].id] = site;
    }
    for (const std::string& name : after_.tensors) {
      if (!before.tensors.contains(name)) {
        inner_.insert(name);
      }
    }
  }

  std::vector<Change> changes(std::vector<PluginCall> calls) {
    for (const PluginCall& call : calls) {
      for (const std::string& name : hidden_by(call)) {
        inner_.insert(name);
      }
    }
    add_old_nodes();
    add_new_nodes();
    add_new_tensors();
    for (PluginCall& call : calls) {
      add_call(std::move(call));
    }
    return std::move(changes_);
  }

 private:
  /// The tensors that a plugin keeps to itself.
  std::vector<std::string> hidden_by(const PluginCall& call) const {
    std::vector<std::string> names;
    for (const NodeId id : call.nodes) {
      for (const std::string& name : after_.nodes[sites_.at(id)].defines) {
        if (std::ranges::count(call.boundary.outputs, name, &op::Port::tensor) == 0) {
          names.push_back(name);
        }
      }
    }
    return names;
  }

  bool is_rewritten(const Inventory::Node& node) const {
    return graph_.is_added(node.id) || before_.nodes[static_cast<size_t>(node.id)].hash != node.hash;
  }

  Change& add_change(const Inventory::Node& node) {
    Change& change = changes_.emplace_back(Change{{node.id}, node.defines});
    redefined_.insert(node.defines.begin(), node.defines.end());
    std::ranges::copy_if(node.reads, std::back_inserter(change.tensors),
                         [&](const std::string& name) { return inner_.contains(name); });
    return change;
  }

  /// A node that went only because it became unread is no change, unless it read an inner tensor: `apply` drops it too.
  /// That does not hold for one which nothing read in the first place.
  void add_old_nodes() {
    const auto is_inner = [&](const std::string& name) { return inner_.contains(name); };
    std::unordered_set<std::string_view> read;
    for (const Inventory::Node& node : before_.nodes) {
      read.insert(node.reads.begin(), node.reads.end());
    }
    const auto was_read = [&](const std::string& name) { return read.contains(name); };
    for (const Inventory::Node& node : before_.nodes) {
      const bool became_unread = graph_.was_dropped(node.id) && std::ranges::any_of(node.defines, was_read);
      const bool is_gone = !sites_.contains(node.id);
      const bool is_unchanged = !is_gone && !is_rewritten(after_.nodes[sites_.at(node.id)]);
      if (is_unchanged || (became_unread && std::ranges::none_of(node.reads, is_inner))) {
        continue;
      }
      for (const std::string& name : node.defines) {
        if (!after_.tensors.contains(name)) {
          inner_.insert(name);
        }
      }
      Change& change = add_change(node);
      if (is_gone) {
        change.patch.removed = {node.id};
      }
      if (node.scope.owner && !sites_.contains(*node.scope.owner)) {
        change.nodes.push_back(*node.scope.owner);
      }
    }
  }

  void add_new_nodes() {
    for (size_t site = 0; site < after_.nodes.size(); ++site) {
      const Inventory::Node& node = after_.nodes[site];
      if (!is_rewritten(node)) {
        continue;
      }
      Change& change = add_change(node);
      change.patch.nodes = {{node.id, node.scope, without_bodies(graph_.node(site))}};
      if (node.scope.owner && graph_.is_added(*node.scope.owner)) {
        change.nodes.push_back(*node.scope.owner);
      }
    }
  }

  void add_new_tensors() {
    const auto add = [&](const std::string& name) -> Change& { return changes_.emplace_back(Change{{}, {name}}); };
    for (const auto& [scope, weight] : after_.weights) {
      const bool has_new_owner = scope.owner && graph_.is_added(*scope.owner);
      if (has_new_owner || !before_.tensors.contains(weight->name())) {
        Change& change = add(weight->name());
        change.patch.weights = {{scope, *weight}};
        change.nodes = has_new_owner ? std::vector{*scope.owner} : std::vector<NodeId>();
      }
    }
    const onnx::GraphProto& main = graph_.model().proto.graph();
    for (const onnx::ValueInfoProto& input : main.input()) {
      if (!before_.tensors.contains(input.name())) {
        add(input.name()).patch.inputs = {input};
      }
    }
    for (int index = before_.outputs; index < main.output_size(); ++index) {
      add(main.output(index).name()).patch.outputs = {main.output(index)};
    }
  }

  /// A packed input must be a constant, which it may be only after another change.
  void add_call(PluginCall call) {
    Change& change = changes_.emplace_back(Change{call.nodes, hidden_by(call)});
    for (const op::Port& port : call.boundary.inputs) {
      if (inner_.contains(port.tensor) ||
          (port.encoding == op::Encoding::kPacked && redefined_.contains(port.tensor))) {
        change.tensors.push_back(port.tensor);
      }
    }
    std::set<NodeId> origins;
    for (const NodeId id : call.nodes) {
      std::ranges::copy(graph_.origins(id), std::inserter(origins, origins.end()));
    }
    for (const NodeId origin : origins) {
      call.labels.push_back(before_.nodes.at(static_cast<size_t>(origin)).label);
    }
    change.calls.push_back(std::move(call));
  }

  const Inventory& before_;
  const Inventory after_;
  const model::Graph& graph_;
  std::unordered_map<NodeId, size_t> sites_;   ///< Those of the nodes that there are now
  std::unordered_set<std::string> inner_;      ///< The tensors that the user's model or the rewired one lacks
  std::unordered_set<std::string> redefined_;  ///< The outputs of changed nodes
  std::vector<Change> changes_;
};

/// The positions of the changes that belong together.
std::vector<std::vector<size_t>> group(const std::vector<Change>& changes) {
  DisjointSets sets;
  std::unordered_map<NodeId, size_t> first_with_node;
  std::unordered_map<std::string, size_t> first_with_tensor;
  for (size_t index = 0; index < changes.size(); ++index) {
    for (const NodeId id : changes[index].nodes) {
      sets.join(index, first_with_node.try_emplace(id, index).first->second);
    }
    for (const std::string& name : changes[index].tensors) {
      sets.join(index, first_with_tensor.try_emplace(name, index).first->second);
    }
  }
  return sets.all();
}

/// Sorts the nodes, and says what they are called and why they go.
void describe(Replacement& replacement, const Inventory& before, const std::map<NodeId, target::Verdict>& verdicts) {
  const std::set<NodeId> nodes(replacement.nodes.begin(), replacement.nodes.end());
  replacement.nodes.assign(nodes.begin(), nodes.end());
  for (const NodeId id : nodes) {
    replacement.labels.push_back(before.nodes.at(static_cast<size_t>(id)).label);
    if (const auto verdict = verdicts.find(id); verdict != verdicts.end()) {
      replacement.reason = std::min(verdict->second, replacement.reason.value_or(verdict->second));
    }
  }
}

}  // namespace

Inventory::Inventory(const model::Graph& graph) : outputs(graph.model().proto.graph().output_size()) {
  add(graph, graph.model().proto.graph(), {});
}

void Inventory::add(const model::Graph& graph, const onnx::GraphProto& proto, const ScopeId& scope) {
  for (const onnx::ValueInfoProto& input : proto.input()) {
    tensors.insert(input.name());
  }
  for (const onnx::TensorProto& weight : proto.initializer()) {
    tensors.insert(weight.name());
    weights.emplace_back(scope, &weight);
  }
  for (const onnx::NodeProto& node : proto.node()) {
    const std::vector<const onnx::GraphProto*> bodies = model::subgraphs_of(node);
    const std::string bytes = bodies.empty() ? node.SerializeAsString() : without_bodies(node).SerializeAsString();
    const NodeId id = graph.id(nodes.size());
    Node& entry = nodes.emplace_back(Node{
        id, scope, model::label_of(node), node.op_type(), std::hash<std::string>()(bytes), model::reads_of(node), {}});
    std::ranges::remove_copy(node.output(), std::back_inserter(entry.defines), "");
    for (const onnx::GraphProto* body : bodies) {
      std::ranges::transform(body->input(), std::back_inserter(entry.defines), &onnx::ValueInfoProto::name);
      std::ranges::transform(body->output(), std::back_inserter(entry.reads), &onnx::ValueInfoProto::name);
    }
    tensors.insert(entry.defines.begin(), entry.defines.end());
    for (int position = 0; position < std::ssize(bodies); ++position) {
      add(graph, *bodies[position], {id, position});
    }
  }
}

std::vector<Replacement> form_replacements(const Inventory& before, const model::Graph& graph,
                                           std::vector<PluginCall> calls, const std::vector<Diagnosis>& diagnoses) {
  std::vector<Change> changes = Differ(before, graph).changes(std::move(calls));
  std::vector<Replacement> replacements;
  for (const std::vector<size_t>& members : group(changes)) {
    Replacement next;
    for (const size_t member : members) {
      Change& change = changes[member];
      std::ranges::copy_if(change.nodes, std::back_inserter(next.nodes),
                           [&](NodeId id) { return !graph.is_added(id); });
      next.patch.append(std::move(change.patch));
      std::ranges::move(change.calls, std::back_inserter(next.calls));
    }
    if (!next.nodes.empty()) {
      replacements.push_back(std::move(next));
    } else if (!replacements.empty()) {  // What only adds to the model, such as an output, goes with the first.
      replacements.front().patch.append(std::move(next.patch));
      std::ranges::move(next.calls, std::back_inserter(replacements.front().calls));
    }
  }

  std::map<NodeId, target::Verdict> verdicts;
  for (const Diagnosis& diagnosis : diagnoses) {
    if (diagnosis.problem) {
      verdicts.try_emplace(diagnosis.node, diagnosis.problem->verdict);
    }
  }
  for (Replacement& replacement : replacements) {
    describe(replacement, before, verdicts);
  }
  std::ranges::sort(replacements, {}, [](const Replacement& replacement) { return replacement.nodes.front(); });
  return replacements;
}

}  // namespace plugsmith::plan

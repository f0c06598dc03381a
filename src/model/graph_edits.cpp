// The half of Graph that changes the model.
#include <onnx/defs/attr_proto_util.h>

#include "model/graph.h"
#include "model/order.h"
#include "model/weights.h"

namespace plugsmith::model {
namespace {

/// It moves pointers, so the others keep their addresses and are not copied.
template <class List, class Test>
void erase_where(List& list, Test test) {
  int kept = 0;
  for (int index = 0; index < list.size(); ++index) {
    if (!test(list.Get(index))) {
      list.SwapElements(kept++, index);
    }
  }
  list.DeleteSubrange(kept, list.size() - kept);
}

void for_each_graph(onnx::GraphProto& graph, const std::function<void(onnx::GraphProto&)>& visit) {
  visit(graph);
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (onnx::GraphProto* inner : subgraphs_of(node)) {
      for_each_graph(*inner, visit);
    }
  }
}

/// Erases the weights and the declarations of the `unread` tensors that no node makes.
void erase_tensors(onnx::GraphProto& graph, const std::unordered_set<std::string>& unread) {
  std::unordered_set<std::string> weights;
  erase_where(*graph.mutable_initializer(), [&](const onnx::TensorProto& tensor) {
    return unread.contains(tensor.name()) && weights.insert(tensor.name()).second;
  });
  erase_where(*graph.mutable_input(), [&](const auto& input) { return weights.contains(input.name()); });
  std::unordered_set<std::string> made;
  for (const onnx::NodeProto& node : graph.node()) {
    made.insert(node.output().begin(), node.output().end());
  }
  erase_where(*graph.mutable_value_info(),
              [&](const auto& value) { return unread.contains(value.name()) && !made.contains(value.name()); });
}

}  // namespace

Graph::Graph(Model& model, const Inference& inference) : model_(model), inference_(inference) {
  index(*model.proto.mutable_graph(), nullptr, {}, std::nullopt);
}

/// A node that `before` lacks gets a new identity. If that is not empty, the node came with or into its `owner`.
void Graph::index(onnx::GraphProto& graph, const onnx::GraphProto* outer, const Ids& before,
                  std::optional<NodeId> owner) {
  Index& own = indices_[&graph];
  own.outer = outer;
  for (const auto* list : {&graph.input(), &graph.output(), &graph.value_info()}) {
    for (const onnx::ValueInfoProto& value : *list) {
      tensor_names.add(value.name());
      own.declared.insert(value.name());
    }
  }
  for (const onnx::TensorProto& initializer : graph.initializer()) {
    tensor_names.add(initializer.name());
    own.constants[initializer.name()] = &initializer;
  }
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    const bool is_new = !before.contains(&node);
    const NodeId id = ids_[&node] = is_new ? NodeId{next_id_++} : before.at(&node);
    if (is_new && !before.empty()) {
      origins_[id] = origins(owner.value());
    }
    locations_.push_back({&graph, &node});
    node_names.add(node.name());
    for (const std::string& name : node.output()) {
      tensor_names.add(name);
    }
    if ((is_standard(node, "Constant") || is_standard(node, "Identity")) && node.output_size() > 0) {
      own.constants[node.output(0)] = &node;
    }
    for (onnx::GraphProto* inner : subgraphs_of(node)) {
      index(*inner, &graph, before, id);
    }
  }
}

onnx::NodeProto& Graph::add(onnx::GraphProto& scope, onnx::NodeProto node, NodeId id) {
  onnx::NodeProto& added = *scope.add_node() = std::move(node);
  ids_[&added] = id;
  origins_.try_emplace(id);
  next_id_ = std::max(next_id_, static_cast<uint32_t>(id) + 1);
  return added;
}

onnx::NodeProto& Graph::add(size_t site, onnx::NodeProto node, const std::vector<size_t>& originals) {
  const NodeId added{next_id_};
  for (const size_t original : originals) {
    for (const NodeId origin : origins(id(original))) {
      origins_[added].push_back(origin);
    }
  }
  return add(edit_scope(site), std::move(node), added);
}

onnx::NodeProto& Graph::add(size_t site, onnx::NodeProto node) { return add(site, std::move(node), {site}); }

std::string Graph::add(size_t site, const std::string& op_type, const std::vector<std::string>& inputs,
                       const std::vector<onnx::AttributeProto>& attributes) {
  const std::string output = tensor_names.fresh(label_of(node(site)) + "_" + op_type);
  return add(site, make_node(op_type, inputs, {output}, attributes)).output(0);
}

std::string Graph::add_constant(size_t site, const Array& values) {
  return add(site, "Constant", {}, {onnx::MakeAttribute("value", tensor_of(values))});
}

std::string Graph::add_cast(size_t site, const std::string& input, Element to) {
  return add(site, "Cast", {input}, {onnx::MakeAttribute("to", int64_t{to})});
}

Writer Graph::writer(size_t site) { return {tensor_names, label_of(node(site)), sites().at(site).opset}; }

void Graph::add(size_t site, Writer& writer) {
  for (onnx::NodeProto& node : writer.take_nodes()) {
    suspects_.insert(suspects_.end(), node.output().begin(), node.output().end());
    const bool is_new_constant = is_standard(node, "Constant") && writer.has_named(node.output(0));
    onnx::TensorProto* weight = is_new_constant ? node.mutable_attribute(0)->mutable_t() : nullptr;
    if (weight != nullptr && (!has_values(*weight) || size_of(element_of(*weight)) == 0)) {
      add_initializer(edit_scope(site), node.output(0), std::move(*weight));
    } else {
      add(site, std::move(node));
    }
  }
}

std::string Graph::divert_output(size_t site, int output, const std::string& suffix) {
  onnx::NodeProto& own = edit(site);
  if (own.name().empty()) {  // It may have been known by that output.
    own.set_name(node_names.fresh(label_of(own)));
  }
  return *own.mutable_output(output) = tensor_names.fresh(own.output(output) + suffix);
}

void Graph::remove(size_t site) {
  removed_.insert(&edit(site));
  for (const onnx::GraphProto* body : subgraphs_of(node(site))) {
    for_each_node(body->node(), [&](const onnx::NodeProto& inner) { removed_.insert(&inner); });
  }
}

void Graph::add_initializer(onnx::GraphProto& scope, const std::string& name, onnx::TensorProto values) {
  values.set_name(name);
  *scope.add_initializer() = std::move(values);
  // Before IR version 4, initializers had to be inputs too.
  model_.proto.set_ir_version(std::max<int64_t>(model_.proto.ir_version(), 4));
}

void Graph::add_renamed(size_t site, Nodes nodes, std::map<std::string, std::string>& names,
                        std::optional<size_t> neighbour) {
  for (const onnx::NodeProto& own : nodes) {
    for (const std::string& output : own.output()) {
      names.try_emplace(output, output.empty() ? "" : tensor_names.fresh(label_of(node(site)) + "_" + output));
    }
  }
  for_each_node(nodes, [&](onnx::NodeProto& node) {
    for (auto* list : {node.mutable_input(), node.mutable_output()}) {
      for (std::string& name : *list) {
        name = names.contains(name) ? names[name] : name;
      }
    }
    node.clear_name();
  });
  for (onnx::NodeProto& node : nodes) {
    add(neighbour.value_or(site), std::move(node), {site});
  }
}

void Graph::may_drop_around(size_t site) {
  suspects_.insert(suspects_.end(), node(site).input().begin(), node(site).input().end());
  suspects_.insert(suspects_.end(), node(site).output().begin(), node(site).output().end());
}

void Graph::declare(size_t site, const std::string& name, const onnx::TypeProto& type) {
  if (type.tensor_type().elem_type() == onnx::TensorProto::UNDEFINED) {
    return;
  }
  onnx::GraphProto& scope = edit_scope(site);
  if (indices_.at(&scope).declared.insert(name).second) {
    onnx::ValueInfoProto* value = scope.add_value_info();
    value->set_name(name);
    *value->mutable_type() = type;
    return;
  }
  for (onnx::ValueInfoProto& output : *scope.mutable_output()) {  // TensorRT's parser needs their types.
    if (output.name() == name && output.type().tensor_type().elem_type() == onnx::TensorProto::UNDEFINED) {
      *output.mutable_type() = type;
    }
  }
}

std::optional<onnx::TensorProto> Graph::constant(size_t site, const std::string& name) const {
  const std::string* sought = &name;
  for (const onnx::GraphProto* scope = locations_.at(site).scope; scope != nullptr;) {
    const Index& index = indices_.at(scope);
    const auto found = index.constants.find(*sought);
    if (found == index.constants.end()) {
      scope = index.outer;
      continue;
    }
    if (const auto* initializer = std::get_if<const onnx::TensorProto*>(&found->second)) {
      return **initializer;
    }
    const onnx::NodeProto& source = *std::get<const onnx::NodeProto*>(found->second);
    if (source.input_size() == 0) {
      return values_of_constant(source);
    }
    sought = &source.input(0);  // An Identity
  }
  return std::nullopt;
}

/// Adds to the removed nodes those that only they read. Gives the suspects that nothing reads.
std::unordered_set<std::string> Graph::drop_unread() {
  std::unordered_map<std::string, int> readers;
  std::unordered_multimap<std::string, const onnx::NodeProto*> producers;
  for_each_graph(*model_.proto.mutable_graph(), [&](const onnx::GraphProto& graph) {
    for (const onnx::ValueInfoProto& output : graph.output()) {
      ++readers[output.name()];
    }
  });
  for_each_node(model_.proto.graph().node(), [&](const onnx::NodeProto& node) {
    if (removed_.contains(&node)) {
      suspects_.insert(suspects_.end(), node.input().begin(), node.input().end());
      suspects_.insert(suspects_.end(), node.output().begin(), node.output().end());
      return;
    }
    for (const std::string& name : node.input()) {
      ++readers[name];
    }
    for (const std::string& name : node.output()) {
      producers.emplace(name, &node);
    }
  });

  const auto is_unread = [&](const std::string& name) { return name.empty() || readers[name] == 0; };
  std::unordered_set<std::string> unread;
  while (!suspects_.empty()) {
    const std::string suspect = std::move(suspects_.back());
    suspects_.pop_back();
    if (suspect.empty() || !is_unread(suspect)) {
      continue;
    }
    unread.insert(suspect);
    for (auto [entry, end] = producers.equal_range(suspect); entry != end; ++entry) {
      const onnx::NodeProto& node = *entry->second;
      if (!std::ranges::all_of(node.output(), is_unread) || node.domain() == kPluginDomain ||
          !subgraphs_of(node).empty() || !removed_.insert(&node).second) {
        continue;
      }
      if (ids_.contains(&node)) {
        dropped_.insert(ids_.at(&node));
      }
      for (const std::string& name : node.input()) {
        --readers[name];
        may_drop(name);
      }
    }
  }
  return unread;
}

void Graph::commit() {
  const std::unordered_set<std::string> unread = drop_unread();
  for_each_graph(*model_.proto.mutable_graph(), [&](onnx::GraphProto& graph) {
    erase_where(*graph.mutable_node(), [&](const onnx::NodeProto& node) { return removed_.contains(&node); });
    erase_tensors(graph, unread);
  });
  sort_nodes(model_.proto);

  inferred_.reset();
  removed_.clear();
  locations_.clear();
  indices_.clear();
  node_names = {};
  index(*model_.proto.mutable_graph(), nullptr, std::exchange(ids_, {}), std::nullopt);
}

}  // namespace plugsmith::model

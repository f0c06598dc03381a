#include "model/editor.h"

#include <onnx/defs/attr_proto_util.h>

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
    std::ranges::for_each(subgraphs_of(node), [&](onnx::GraphProto* inner) { for_each_graph(*inner, visit); });
  }
}

}  // namespace

std::string Names::fresh(const std::string& stem) {
  std::string name = stem;
  for (int& suffix = suffixes_[stem]; uses_[name] > 0;) {
    name = fmt::format("{}_{}", stem, ++suffix);
  }
  add(name);
  return name;
}

onnx::NodeProto make_node(const std::string& op_type, const std::vector<std::string>& inputs,
                          const std::vector<std::string>& outputs,
                          const std::vector<onnx::AttributeProto>& attributes) {
  onnx::NodeProto node;
  node.set_op_type(op_type);
  node.mutable_input()->Add(inputs.begin(), inputs.end());
  node.mutable_output()->Add(outputs.begin(), outputs.end());
  node.mutable_attribute()->Add(attributes.begin(), attributes.end());
  return node;
}

onnx::NodeProto make_constant(const std::string& output, const onnx::TensorProto& values) {
  return make_node("Constant", {}, {output}, {onnx::MakeAttribute("value", values)});
}

onnx::NodeProto make_constant(const std::string& output, const Array& values) {
  return make_constant(output, tensor_of(values));
}

onnx::NodeProto make_cast(const std::string& input, const std::string& output, Element to) {
  return make_node("Cast", {input}, {output}, {onnx::MakeAttribute("to", int64_t{to})});
}

Editor::Editor(onnx::ModelProto& model) : model_(model) { index(*model.mutable_graph(), nullptr); }

void Editor::index(onnx::GraphProto& graph, const onnx::GraphProto* outer) {
  outer_graphs_[&graph] = outer;
  for (const auto* list : {&graph.input(), &graph.output(), &graph.value_info()}) {
    for (const onnx::ValueInfoProto& value : *list) {
      tensor_names.add(value.name());
      declared_[&graph].insert(value.name());
    }
  }
  for (const onnx::TensorProto& initializer : graph.initializer()) {
    tensor_names.add(initializer.name());
    constants_[{&graph, initializer.name()}] = &initializer;
  }
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    locations_.emplace_back(&graph, &node);
    node_names.add(node.name());
    std::ranges::for_each(node.output(), [&](const std::string& name) { tensor_names.add(name); });
    if (is_standard(node, "Constant") || is_standard(node, "Identity")) {
      constants_[{&graph, node.output(0)}] = &node;
    }
    std::ranges::for_each(subgraphs_of(node), [&](onnx::GraphProto* inner) { index(*inner, &graph); });
  }
}

onnx::NodeProto& Editor::add(size_t site, onnx::NodeProto node) { return *graph(site).add_node() = std::move(node); }

std::string Editor::add(size_t site, const std::string& op_type, const std::vector<std::string>& inputs,
                        const std::vector<onnx::AttributeProto>& attributes) {
  return add(site, make_node(op_type, inputs, {tensor_names.fresh(label_of(node(site)) + "_" + op_type)}, attributes))
      .output(0);
}

std::string Editor::add_constant(size_t site, const Array& values) {
  return add(site, "Constant", {}, {onnx::MakeAttribute("value", tensor_of(values))});
}

std::string Editor::add_cast(size_t site, const std::string& input, Element to) {
  return add(site, "Cast", {input}, {onnx::MakeAttribute("to", int64_t{to})});
}

void Editor::add_initializer(size_t site, const std::string& name, onnx::TensorProto values) {
  values.set_name(name);
  *graph(site).add_initializer() = std::move(values);
  model_.set_ir_version(std::max<int64_t>(model_.ir_version(), 4));  // Before it, initializers had to be inputs too.
}

void Editor::add_renamed(size_t site, Nodes nodes, std::map<std::string, std::string>& names) {
  const auto rename = [&](std::string& name) { name = names.contains(name) ? names[name] : name; };
  for (const onnx::NodeProto& own : nodes) {
    for (const std::string& output : own.output()) {
      names.try_emplace(output, output.empty() ? "" : tensor_names.fresh(label_of(node(site)) + "_" + output));
    }
  }
  for_each_node(nodes, [&](onnx::NodeProto& own) {
    std::ranges::for_each(*own.mutable_input(), rename);
    std::ranges::for_each(*own.mutable_output(), rename);
    own.clear_name();
  });
  std::ranges::for_each(nodes, [&](onnx::NodeProto& own) { add(site, std::move(own)); });
}

void Editor::declare(size_t site, const std::string& name, const onnx::TypeProto& type) {
  if (type.tensor_type().elem_type() == onnx::TensorProto::UNDEFINED) {
    return;
  }
  if (declared_[&graph(site)].insert(name).second) {
    onnx::ValueInfoProto* value = graph(site).add_value_info();
    value->set_name(name);
    *value->mutable_type() = type;
    return;
  }
  for (onnx::ValueInfoProto& output : *graph(site).mutable_output()) {  // TensorRT's parser needs their types.
    if (output.name() == name && output.type().tensor_type().elem_type() == onnx::TensorProto::UNDEFINED) {
      *output.mutable_type() = type;
    }
  }
}

std::optional<onnx::TensorProto> Editor::constant(size_t site, const std::string& name) const {
  const std::string* sought = &name;
  for (const onnx::GraphProto* scope = &graph(site); scope != nullptr;) {
    const auto found = constants_.find({scope, *sought});
    if (found == constants_.end()) {
      scope = outer_graphs_.find(scope)->second;
    } else if (const onnx::NodeProto* const* source = std::get_if<1>(&found->second); source == nullptr) {
      return *std::get<0>(found->second);
    } else if ((*source)->input_size() == 0) {
      return values_of_constant(**source);
    } else {
      sought = &(*source)->input(0);  // An Identity
    }
  }
  return std::nullopt;
}

void Editor::drop_unread() {
  std::unordered_map<std::string, int> readers;
  std::unordered_multimap<std::string, const onnx::NodeProto*> producers;
  for_each_graph(*model_.mutable_graph(), [&](onnx::GraphProto& graph) {
    std::ranges::for_each(graph.output(), [&](const auto& output) { ++readers[output.name()]; });
    for (const onnx::NodeProto& own : graph.node()) {
      const bool is_removed = removed_.contains(&own);
      std::ranges::for_each(own.input(),
                            [&](const std::string& name) { is_removed ? may_drop(name) : void(++readers[name]); });
      std::ranges::for_each(own.output(), [&](const std::string& name) {
        is_removed ? may_drop(name) : void(producers.emplace(name, &own));
      });
    }
  });
  for (size_t next = 0; next < suspects_.size(); ++next) {
    for (auto [entry, end] = producers.equal_range(suspects_[next]); entry != end; ++entry) {
      const onnx::NodeProto& own = *entry->second;
      if (std::ranges::all_of(own.output(),
                              [&](const std::string& name) { return name.empty() || readers[name] == 0; }) &&
          own.domain() != kPluginDomain && subgraphs_of(own).empty() && removed_.insert(&own).second) {
        std::ranges::for_each(own.input(), [&](const std::string& name) { --readers[name], may_drop(name); });
      }
    }
  }
  std::unordered_set<std::string> gone(suspects_.begin(), suspects_.end());
  std::erase_if(gone, [&](const std::string& name) { return readers[name] > 0; });
  for_each_graph(*model_.mutable_graph(), [&](onnx::GraphProto& graph) {
    std::unordered_set<std::string> weights;
    erase_where(*graph.mutable_node(), [&](const onnx::NodeProto& own) { return removed_.contains(&own); });
    erase_where(*graph.mutable_initializer(), [&](const auto& tensor) {
      return gone.contains(tensor.name()) && weights.insert(tensor.name()).second;
    });
    erase_where(*graph.mutable_input(), [&](const auto& input) { return weights.contains(input.name()); });
    std::unordered_set<std::string> made;
    std::ranges::for_each(graph.node(),
                          [&](const onnx::NodeProto& own) { made.insert(own.output().begin(), own.output().end()); });
    erase_where(*graph.mutable_value_info(),
                [&](const auto& value) { return gone.contains(value.name()) && !made.contains(value.name()); });
  });
}

void Editor::finish() {
  drop_unread();
  sort_nodes(model_);
}

}  // namespace plugsmith::model

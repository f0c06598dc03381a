#include "plan/rewire.h"

#include <onnx/defs/attr_proto_util.h>

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "model/analysis.h"
#include "model/inference.h"
#include "model/weights.h"
#include "plugsmith/tensorrt/plugin.h"

namespace plugsmith::plan {
namespace {

using Location = std::pair<onnx::GraphProto*, onnx::NodeProto*>;

/// In the order of for_each_node.
void locate_nodes(onnx::GraphProto& graph, std::vector<Location>& locations) {
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    locations.emplace_back(&graph, &node);
    for (onnx::GraphProto* subgraph : model::subgraphs_of(node)) {
      locate_nodes(*subgraph, locations);
    }
  }
}

/// Hands out names that are not in use.
class Names {
 public:
  void add(const std::string& name) { ++uses_[name]; }
  bool used_once(const std::string& name) { return uses_[name] == 1; }

  std::string fresh(const std::string& stem) {
    std::string name = stem;
    for (int& suffix = suffixes_[stem]; uses_[name] > 0;) {
      name = fmt::format("{}_{}", stem, ++suffix);
    }
    add(name);
    return name;
  }

 private:
  std::unordered_map<std::string, int> uses_;
  std::unordered_map<std::string, int> suffixes_;
};

/// The node by itself, with its tensors renamed so that equal nodes give equal functions.
onnx::FunctionProto as_function(onnx::NodeProto node, const model::Opsets& opsets) {
  onnx::FunctionProto function;
  for (int index = 0; index < node.input_size(); ++index) {
    node.set_input(index, *function.add_input() = fmt::format("input{}", index));
  }
  for (int index = 0; index < node.output_size(); ++index) {
    node.set_output(index, *function.add_output() = fmt::format("output{}", index));
  }
  node.clear_name();
  node.clear_doc_string();
  node.clear_metadata_props();
  model::import_opset(*function.mutable_opset_import(), node.domain(),
                      std::max(1, model::opset_of(opsets, node.domain())));
  *function.add_node() = std::move(node);
  return function;
}

class Rewirer {
 public:
  Rewirer(onnx::ModelProto& model, std::string name_space, bool portable)
      : model_(model), name_space_(std::move(name_space)), portable_(portable) {
    locate_nodes(*model.mutable_graph(), locations_);
    for (const auto& [graph, node] : locations_) {
      node_names_.add(node->name());
      for (const auto* names : {&node->input(), &node->output()}) {
        std::for_each(names->begin(), names->end(), [&](const std::string& name) { tensor_names_.add(name); });
      }
    }
    result_.originals.set_ir_version(8);
    result_.originals.mutable_graph()->set_name("originals");
    model::import_opset(*result_.originals.mutable_opset_import(), model::kPluginDomain, 1);
  }

  void replace(const Replacement& replacement) {
    const auto [graph, node] = locations_.at(replacement.site);
    if (node->name().empty() || !node_names_.used_once(node->name())) {  // Reports and checks go by name.
      node->set_name(node_names_.fresh(replacement.need.name));
    }
    if (node->output_size() > 1 && model::int_attribute(*node, tensorrt::kScratchField, 0) != 0) {
      node->mutable_output()->RemoveLast();  // The scratch output of an earlier build
    }
    onnx::FunctionProto original = as_function(*node, model_.opset_import());
    const auto body = portable_ ? std::optional(body_of(replacement, original)) : std::nullopt;
    Plugin& plugin = plugin_for(replacement, body);
    plugin.nodes.push_back(node->name());
    original.set_name(node->name());
    original.set_domain(model::kPluginDomain);
    *result_.originals.add_functions() = std::move(original);

    node->set_op_type(plugin.name);
    node->set_domain(model::kPluginDomain);  // Built-in importers go by op_type alone, so both are new.
    node->clear_overload();
    node->clear_attribute();
    bool scratch = replacement.in_subgraph;
    std::vector<Attribute> attributes = replacement.need.tuned->attributes();
    attributes.push_back({tensorrt::kScratchField, &scratch});
    model::write_attributes(attributes, *node);
    *node->add_attribute() = onnx::MakeAttribute("plugin_version", plugin.type.version);
    *node->add_attribute() = onnx::MakeAttribute("plugin_namespace", name_space_);
    model::import_opset(*model_.mutable_opset_import(), model::kPluginDomain, 1);

    for (int index = 0; index < node->output_size(); ++index) {
      declare(*graph, node->output(index), replacement.outputs[index]);
    }
    if (scratch) {
      node->add_output(tensor_names_.fresh(node->output(0) + "_scratch"));
      declare(*graph, node->output(node->output_size() - 1), model::tensor_type(onnx::TensorProto::INT32, {-1}));
    }
    if (body && plugin.nodes.size() == 1) {
      add_function(*body, *node);
    }
  }

  Rewiring finish() { return std::move(result_); }

 private:
  /// Standard operators if the model's opset can say it, else the original node.
  onnx::FunctionProto body_of(const Replacement& replacement, const onnx::FunctionProto& original) const {
    std::vector<model::Type> inputs;
    for (const onnx::TypeProto& input : replacement.inputs) {
      inputs.emplace_back(&input);
    }
    auto body =
        replacement.need.tuned->definition(model::opset_of(model_.opset_import(), ""), inputs).value_or(original);
    if (replacement.in_subgraph) {
      onnx::NodeProto& scratch = *body.add_node();
      scratch.set_op_type("Constant");
      scratch.add_output(*body.add_output() = "scratch");
      onnx::TensorProto zero;
      zero.set_data_type(onnx::TensorProto::INT32);
      zero.add_dims(1);
      zero.add_int32_data(0);
      *scratch.add_attribute() = onnx::MakeAttribute("value", zero);
      model::import_opset(*body.mutable_opset_import(), "", model::opset_of(model_.opset_import(), ""));
    }
    return body;
  }

  /// TensorRT finds a function by its name alone, so nodes with different bodies need plugins of different names.
  Plugin& plugin_for(const Replacement& replacement, const std::optional<onnx::FunctionProto>& body) {
    const model::PluginType type = replacement.need.tuned->plugin();
    const auto [entry, is_new] =
        plugins_.try_emplace({type.name, body ? body->SerializeAsString() : ""}, result_.plugins.size());
    if (is_new) {
      result_.plugins.push_back({plugin_names_.fresh(type.name), type, {}});
    }
    return result_.plugins[entry->second];
  }

  void add_function(onnx::FunctionProto body, const onnx::NodeProto& call) {
    body.set_name(call.op_type());
    body.set_domain(call.domain());
    for (const auto& attribute : call.attribute()) {
      body.add_attribute(attribute.name());
    }
    *model_.add_functions() = std::move(body);
    model_.set_ir_version(std::max<int64_t>(model_.ir_version(), 8));  // The first with functions
  }

  /// No tool can infer what a plugin gives, so the model says it.
  void declare(onnx::GraphProto& graph, const std::string& name, const onnx::TypeProto& type) {
    const auto [entry, is_new] = declared_.try_emplace(&graph);
    if (is_new) {
      for (const auto* list : {&graph.output(), &graph.value_info()}) {
        std::for_each(list->begin(), list->end(),
                      [&, &names = entry->second](const auto& value) { names.insert(value.name()); });
      }
    }
    if (type.tensor_type().elem_type() != onnx::TensorProto::UNDEFINED && entry->second.insert(name).second) {
      onnx::ValueInfoProto* value = graph.add_value_info();
      value->set_name(name);
      *value->mutable_type() = type;
    }
  }

  onnx::ModelProto& model_;
  std::string name_space_;
  bool portable_;
  std::vector<Location> locations_;
  Names node_names_;
  Names tensor_names_;
  Names plugin_names_;
  std::map<std::pair<std::string, std::string>, size_t> plugins_;
  std::map<const onnx::GraphProto*, std::unordered_set<std::string>> declared_;
  Rewiring result_;
};

/// Vendors' exporters leave out what ONNX's checker demands: their domains' imports, and the types of graph outputs.
void complete_declarations(model::Model& model) {
  model::for_each_node(model.proto.graph().node(), [&](const onnx::NodeProto& node) {
    model::import_opset(*model.proto.mutable_opset_import(), node.domain(), 1);
  });
  auto& outputs = *model.proto.mutable_graph()->mutable_output();
  const auto incomplete = [](const onnx::ValueInfoProto& output) {
    const model::Type type(&output.type());
    return !type.is_container() && (!type.rank() || type.element() == onnx::TensorProto::UNDEFINED);
  };
  if (std::any_of(outputs.begin(), outputs.end(), incomplete)) {
    const model::Analysis analysis(model::without_weights(model));
    for (int index = 0; index < outputs.size(); ++index) {
      if (incomplete(outputs[index])) {
        *outputs[index].mutable_type() = model::without_invented_symbols(analysis.model().graph().output(index).type());
      }
    }
  }
}

}  // namespace

std::string default_namespace(const onnx::ModelProto& model) {
  std::string structure;
  for (const auto& input : model.graph().input()) {
    structure += input.SerializeAsString();
  }
  const auto describe = [&](const onnx::NodeProto& node) {
    structure += fmt::format("{}:{}({})({})", node.domain(), node.op_type(), fmt::join(node.input(), ","),
                             fmt::join(node.output(), ","));
    for (const auto& attribute : node.attribute()) {
      structure +=
          fmt::format("{}={},{},{};", attribute.name(), attribute.i(), attribute.s(), fmt::join(attribute.ints(), ","));
    }
  };
  model::for_each_node(model.graph().node(), describe);
  for (const auto& function : model.functions()) {
    model::for_each_node(function.node(), describe);
  }
  return "plugsmith_" + hash_of(structure).substr(0, 12);
}

Rewiring rewire(model::Model& model, const Plan& plan, const std::string& name_space, bool portable) {
  Rewirer rewirer(model.proto, name_space, portable);
  for (const Replacement& replacement : plan.replacements) {
    rewirer.replace(replacement);
  }
  complete_declarations(model);
  return rewirer.finish();
}

}  // namespace plugsmith::plan

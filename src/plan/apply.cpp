#include "plan/apply.h"

#include <onnx/defs/attr_proto_util.h>

#include "model/declarations.h"
#include "plan/wiring.h"
#include "plugsmith/tensorrt/plugin.h"

namespace plugsmith::plan {
namespace {

/// Puts plugin nodes in the place of the nodes that their calls name.
/// Those of each port that the plugin takes as a tensor.
std::vector<int64_t> channels_of(const op::Boundary& boundary) {
  std::vector<int64_t> channels;
  for (const std::vector<op::Port>* ports : {&boundary.inputs, &boundary.outputs}) {
    for (const op::Port& port : *ports) {
      if (port.encoding != op::Encoding::kShape && port.encoding != op::Encoding::kExtents) {
        channels.push_back(port.declared().rank() > 1 ? std::max<int64_t>(port.declared().extents()[1], 0) : 0);
      }
    }
  }
  return channels;
}

class Splicer {
 public:
  Splicer(model::Graph& graph, const target::Target& target, const Naming& naming, Rewired& result)
      : graph_(graph), proto_(graph.model().proto), wiring_(graph, target), naming_(naming), result_(result) {
    result.originals.set_ir_version(10);
    result.originals.mutable_graph()->set_name("originals");
    model::import_opset(*result.originals.mutable_opset_import(), model::kPluginDomain, 1);
    for (size_t site = 0; site < graph.size(); ++site) {
      sites_[graph.id(site)] = site;
    }
  }

  void splice(std::vector<const PluginCall*> calls) {
    std::ranges::sort(calls, {}, [&](const PluginCall* call) { return sites_.at(call->nodes[0]); });
    std::vector<size_t> plugins;
    std::set<size_t> with_scratch;  // A function's calls must all have the same outputs.
    for (const PluginCall* call : calls) {
      plugins.push_back(plugin_for(*call));
      wiring_.name_outputs(sites_.at(call->nodes[0]), *call);
      if (call->portable_body && call->needs_scratch_output) {
        with_scratch.insert(plugins.back());
      }
    }
    for (size_t index = 0; index < calls.size(); ++index) {
      splice(*calls[index], result_.plugins[plugins[index]],
             calls[index]->needs_scratch_output || with_scratch.contains(plugins[index]));
    }
    graph_.commit();
  }

 private:
  /// Gives its position. TensorRT finds a function by its name alone, so calls with different portable bodies need
  /// plugins of different names.
  size_t plugin_for(const PluginCall& call) {
    const op::PluginType type = call.implementation->plugin();
    const std::string name = naming_.plugin ? naming_.plugin(call) : type.name;
    const std::string body = call.portable_body ? call.portable_body->SerializeAsString() : "";
    const auto [entry, is_new] = positions_.try_emplace({name, body}, result_.plugins.size());
    if (is_new) {
      result_.plugins.push_back({plugin_names_.fresh(name), type, call.implementation});
    }
    return entry->second;
  }

  void splice(const PluginCall& call, Plugin& plugin, bool has_scratch) {
    const size_t site = sites_.at(call.nodes[0]);
    onnx::NodeProto node = plugin_node(graph_.node(site), plugin);
    op::write_attributes(call.implementation->attributes(), node);
    wiring_.connect(site, call, node);
    std::string combinations = fmt::format("{}", fmt::join(call.combinations, ","));
    op::write_attributes({{tensorrt::kScratchField, &has_scratch}}, node);
    if (!combinations.empty()) {
      op::write_attributes({{tensorrt::kCombinationsField, &combinations}}, node);
      plugin.combinations.insert(call.combinations.begin(), call.combinations.end());
      *node.add_attribute() = onnx::MakeAttribute(tensorrt::kChannelsField, channels_of(call.boundary));
    }
    *node.add_attribute() = onnx::MakeAttribute("plugin_version", plugin.type.version);
    *node.add_attribute() = onnx::MakeAttribute("plugin_namespace", naming_.name_space);
    if (has_scratch) {
      // TensorRT 8 takes an unread tensor for a branch's output if its name begins with that output's.
      node.add_output(graph_.tensor_names.fresh("_scratch_of_" + node.output(0)));
      graph_.declare(site, *node.output().rbegin(), model::tensor_type(onnx::TensorProto::INT32, {-1}));
    }

    if (call.portable_body && plugin.nodes.empty()) {
      *proto_.add_functions() = portable_function(call, node, model::opset_of(proto_.opset_import(), ""));
      proto_.set_ir_version(std::max<int64_t>(proto_.ir_version(), 8));  // The first with functions
    }
    plugin.nodes.insert(plugin.nodes.end(), call.labels.begin(), call.labels.end());
    std::ranges::copy(call.implementation->variants(call.boundary),
                      std::inserter(plugin.variants, plugin.variants.end()));
    remember(call.original, node.name(), model::kPluginDomain);
    if (call.sizes.output_size() > 0) {
      remember(call.sizes, node.name(), kSizesDomain);
    }

    graph_.may_drop_around(site);
    graph_.edit(site) = std::move(node);
    for (const model::NodeId id : std::span(call.nodes).subspan(1)) {
      graph_.remove(sites_.at(id));
    }
  }

  /// Reports and checks go by its name, so that is unique.
  onnx::NodeProto plugin_node(const onnx::NodeProto& first, const Plugin& plugin) {
    onnx::NodeProto node;
    const bool keeps_name = !first.name().empty() && graph_.node_names.used_once(first.name());
    node.set_name(keeps_name ? first.name() : graph_.node_names.fresh(model::label_of(first)));
    node.set_op_type(plugin.name);
    node.set_domain(model::kPluginDomain);  // Built-in importers go by op_type alone, so both are new.
    for (const onnx::StringStringEntryProto& entry : first.metadata_props()) {
      if (entry.key() != target::kFloat32Key ||
          plugin.type.kind != Remedy::kGenerated) {  // Its signatures see to that.
        *node.add_metadata_props() = entry;
      }
    }
    return node;
  }

  void remember(onnx::FunctionProto function, const std::string& name, const std::string& domain) {
    function.set_name(name);
    function.set_domain(domain);
    *result_.originals.add_functions() = std::move(function);
  }

  model::Graph& graph_;
  onnx::ModelProto& proto_;
  Wiring wiring_;
  const Naming& naming_;
  Rewired& result_;
  std::unordered_map<model::NodeId, size_t> sites_;
  model::Names plugin_names_;
  std::map<std::pair<std::string, std::string>, size_t> positions_;  ///< Those of the plugins, by name and body
};

/// Vendors' exporters leave out what ONNX's checker demands: their domains' imports, and the types of graph outputs.
void complete_declarations(model::Graph& graph) {
  onnx::ModelProto& proto = graph.model().proto;
  model::for_each_node(proto.graph().node(), [&](const onnx::NodeProto& node) {
    model::import_opset(*proto.mutable_opset_import(), node.domain(), 1);
  });
  for (int index = 0; index < proto.graph().output_size(); ++index) {
    onnx::ValueInfoProto& output = *proto.mutable_graph()->mutable_output(index);
    const model::Type type(&output.type());
    if (!type.is_container() && (!type.rank() || type.element() == onnx::TensorProto::UNDEFINED)) {
      *output.mutable_type() = model::without_invented_symbols(graph.typed_model().graph().output(index).type());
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

Rewired apply(model::Model model, const Plan& plan, const op::Operators& operators, const Naming& naming) {
  if (!plan.options.reads_external_data) {
    throw std::logic_error("a plan that was made without the model's external data cannot be applied");
  }
  std::vector<const Patch*> patches;
  std::vector<const PluginCall*> calls;
  for (const Replacement& replacement : plan.replacements) {
    patches.push_back(&replacement.patch);
    for (const PluginCall& call : replacement.calls) {
      calls.push_back(&call);
    }
  }
  Rewired result{std::move(model)};
  plan.preparation.apply(result.model, operators);
  model::Graph graph(result.model, operators);
  apply_patches(graph, patches);
  model::correct_declarations(graph);
  Splicer(graph, plan.options.target, naming, result).splice(calls);
  complete_declarations(graph);
  if (plan.quantized.lost > 0) {
    model::add_metadata(result.model.proto, target::kNoTf32Key, "1");
  }
  if (!plan.options.faster_dynamic_shapes) {
    model::add_metadata(result.model.proto, target::kNoFasterDynamicShapesKey, "1");
  }
  return result;
}

}  // namespace plugsmith::plan

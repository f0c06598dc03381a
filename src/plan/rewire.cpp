#include "plan/rewire.h"

#include <onnx/defs/attr_proto_util.h>

#include <map>
#include <set>

#include "model/analysis.h"
#include "model/inference.h"
#include "model/weights.h"
#include "plan/boundary.h"
#include "plugsmith/tensorrt/plugin.h"

namespace plugsmith::plan {
namespace {

class Rewirer {
 public:
  Rewirer(model::Model& model, std::string name_space, const Selection& selection)
      : model_(model.proto),
        editor_(model.proto),
        boundaries_(model, editor_, selection.target.is_legacy()),
        name_space_(std::move(name_space)),
        selection_(selection) {
    result_.originals.set_ir_version(10);
    result_.originals.mutable_graph()->set_name("originals");
    model::import_opset(*result_.originals.mutable_opset_import(), model::kPluginDomain, 1);
  }

  void replace(const Replacement& replacement) {
    onnx::NodeProto& node = editor_.node(replacement.site);
    node.set_name(name_for(node));
    if (node.output_size() > 1 && model::int_attribute(node, tensorrt::kScratchField, 0) != 0) {
      node.mutable_output()->RemoveLast();  // The scratch output of an earlier build
    }
    const onnx::FunctionProto original = as_function(node, model_.opset_import());
    const auto body = selection_.portable && !replacement.need.is_users ? std::optional(body_of(replacement, original))
                                                                        : std::nullopt;
    const model::PluginType type = replacement.need.tuned->plugin();
    const std::string own_name = selection_.plugin_name(replacement.need.name);
    Plugin& plugin = plugin_for({own_name.empty() ? type.name : own_name, type, nullptr}, body);
    const bool is_first = plugin.nodes.empty();
    std::ranges::copy(replacement.stands_for.empty() ? std::vector{node.name()} : replacement.stands_for,
                      std::back_inserter(plugin.nodes));

    node.clear_overload();
    node.clear_attribute();
    model::write_attributes(replacement.need.tuned->attributes(), node);
    boundaries_.connect(replacement);
    remember(replacement.need.tuned->operands().empty() ? original : as_plugin_function(node, type.name), node.name(),
             model::kPluginDomain);
    address(node, replacement.site, plugin, replacement.in_subgraph);
    if (body && is_first) {
      add_function(*body, node);
    }
  }

  void replace(const std::vector<Fusion>& fusions) {
    std::set<std::string> with_scratch;  // A function's calls must all have the same outputs.
    for (const Fusion& fusion : fusions) {
      boundaries_.name_outputs(fusion);
      if (selection_.portable && fusion.in_subgraph) {
        with_scratch.insert(fusion.compiled->name);
      }
    }
    for (const Fusion& fusion : fusions) {
      onnx::NodeProto& node = boundaries_.splice(fusion);
      node.set_name(name_for(editor_.node(fusion.sites[0])));
      Plugin& plugin = plugin_for(
          {fusion.compiled->name, {fusion.compiled->name, Operator::kVersion, "", ""}, fusion.compiled}, std::nullopt);
      address(
          node, fusion.sites[0], plugin,
          fusion.in_subgraph || fusion.compiled->needs_scratch_output || with_scratch.contains(fusion.compiled->name));
      if (selection_.portable && plugin.nodes.empty()) {
        add_function(portable_body(fusion, node), node);
      }
      std::ranges::transform(fusion.sites, std::back_inserter(plugin.nodes),
                             [&](size_t site) { return model::label_of(editor_.node(site)); });
      remember(fusion.region, node.name(), model::kPluginDomain);
      if (fusion.compiled->sizes.output_size() > 0) {
        remember(fusion.compiled->sizes, node.name(), kSizesDomain);
      }
    }
  }

  Rewiring finish() {
    editor_.finish();
    return std::move(result_);
  }

 private:
  /// Reports and checks go by name.
  std::string name_for(const onnx::NodeProto& node) {
    return !node.name().empty() && editor_.node_names.used_once(node.name())
               ? node.name()
               : editor_.node_names.fresh(model::label_of(node));
  }

  void remember(onnx::FunctionProto function, const std::string& name, const std::string& domain) {
    function.set_name(name);
    function.set_domain(domain);
    *result_.originals.add_functions() = std::move(function);
  }

  /// Makes the node one that TensorRT gives to the plugin.
  void address(onnx::NodeProto& node, size_t site, const Plugin& plugin, bool scratch) {
    node.set_op_type(plugin.name);
    node.set_domain(model::kPluginDomain);  // Built-in importers go by op_type alone, so both are new.
    model::write_attributes({{tensorrt::kScratchField, &scratch}}, node);
    *node.add_attribute() = onnx::MakeAttribute("plugin_version", plugin.type.version);
    *node.add_attribute() = onnx::MakeAttribute("plugin_namespace", name_space_);
    model::import_opset(*model_.mutable_opset_import(), model::kPluginDomain, 1);
    if (scratch) {
      // TensorRT 8 takes an unread tensor for a branch's output if its name begins with that output's.
      node.add_output(editor_.tensor_names.fresh("_scratch_of_" + node.output(0)));
      editor_.declare(site, *node.output().rbegin(), model::tensor_type(onnx::TensorProto::INT32, {-1}));
    }
  }

  /// Checks give the original the plugin's inputs. Where those are not its own, the plugin's spelling stands for it.
  onnx::FunctionProto as_plugin_function(onnx::NodeProto node, const std::string& plugin) const {
    node.set_op_type(plugin);
    node.set_domain(model::kPluginDomain);
    return as_function(std::move(node), model_.opset_import());
  }

  /// Gives a function of the node's inputs those of the plugin. The others are constants, or of no consequence.
  void take_operands(onnx::FunctionProto& body, const Replacement& replacement) const {
    const onnx::NodeProto& node = editor_.node(replacement.site);
    const std::vector<int> operands = replacement.need.tuned->operands();
    std::vector<std::string> names(node.input_size());
    model::Nodes nodes;
    for (int index = 0, named = 0; index < node.input_size(); ++index) {
      names[index] = model::has_input(node, index) ? body.input(named++) : "";
      if (!names[index].empty() && std::ranges::count(operands, index) == 0) {
        const onnx::TensorProto values =
            editor_.constant(replacement.site, node.input(index))
                .value_or(model::tensor_of(model::Array::zeros(onnx::TensorProto::FLOAT, {1})));
        *nodes.Add() = model::make_constant(names[index], values);
        model::import_opset(*body.mutable_opset_import(), "", model::opset_of(model_.opset_import(), ""));
      }
    }
    names = replacement.need.tuned->pick_operands(names);
    body.mutable_input()->Assign(names.begin(), names.end());
    nodes.MergeFrom(body.node());
    *body.mutable_node() = std::move(nodes);
  }

  /// Standard operators if the model's opset can say it, else the original node.
  onnx::FunctionProto body_of(const Replacement& replacement, const onnx::FunctionProto& original) const {
    const std::vector<model::Type> inputs = model::views_of(replacement.inputs);
    auto body =
        replacement.need.tuned->definition(model::opset_of(model_.opset_import(), ""), inputs).value_or(original);
    if (!replacement.need.tuned->operands().empty()) {
      take_operands(body, replacement);
    }
    if (replacement.in_subgraph) {
      *body.add_node() =
          model::make_constant(*body.add_output() = "scratch", model::Array::zeros(onnx::TensorProto::INT32, {1}));
      model::import_opset(*body.mutable_opset_import(), "", model::opset_of(model_.opset_import(), ""));
    }
    return body;
  }

  /// TensorRT finds a function by its name alone, so nodes with different bodies need plugins of different names.
  Plugin& plugin_for(Plugin wanted, const std::optional<onnx::FunctionProto>& body) {
    const auto [entry, is_new] =
        plugins_.try_emplace({wanted.name, body ? body->SerializeAsString() : ""}, result_.plugins.size());
    if (is_new) {
      wanted.name = plugin_names_.fresh(wanted.name);
      result_.plugins.push_back(std::move(wanted));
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

  onnx::ModelProto& model_;
  model::Editor editor_;
  Boundaries boundaries_;
  std::string name_space_;
  const Selection& selection_;
  model::Names plugin_names_;
  std::map<std::pair<std::string, std::string>, size_t> plugins_;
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

onnx::FunctionProto as_function(onnx::NodeProto node, const model::Opsets& opsets) {
  onnx::FunctionProto function;
  for (int index = 0; index < node.input_size(); ++index) {
    if (model::has_input(node, index)) {
      node.set_input(index, *function.add_input() = fmt::format("input{}", index));
    }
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

Rewiring rewire(model::Model& model, const Plan& plan, const std::string& name_space, const Selection& selection) {
  Rewirer rewirer(model, name_space, selection);
  for (const Replacement& replacement : plan.replacements) {
    rewirer.replace(replacement);
  }
  rewirer.replace(plan.fusions);
  Rewiring rewiring = rewirer.finish();
  complete_declarations(model);
  return rewiring;
}

}  // namespace plugsmith::plan

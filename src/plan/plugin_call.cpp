#include "plan/plugin_call.h"

#include "model/weights.h"
#include "plugsmith/tensorrt/plugin.h"

namespace plugsmith::plan {
namespace {

/// The node without the scratch output that an earlier build gave it.
onnx::NodeProto without_scratch(onnx::NodeProto node) {
  if (node.output_size() > 1 && model::int_attribute(node, tensorrt::kScratchField, 0) != 0) {
    node.mutable_output()->RemoveLast();
  }
  return node;
}

/// `position` counts through the inputs and then the outputs.
op::Port port_of(const std::string& tensor, const onnx::TypeProto& type, size_t position,
                 const std::vector<Signature>& signatures, const target::Target& target) {
  op::Port port{tensor, type, op::written_carrier_of(model::Type(&type).element(), target.has_int64())};
  std::set<Format> formats;
  for (const Signature& signature : signatures) {
    if (model::element_of(signature.type_at(position)) == port.carrier) {
      formats.insert(signature.format_at(position));
    }
  }
  if (!formats.empty()) {
    port.formats.assign(formats.begin(), formats.end());
  }
  return port;
}

/// An input is quantized if a QuantizeLinear makes it. The outputs then are too.
void add_quantization(op::Boundary& boundary, const model::Scope& scope) {
  for (op::Port& port : boundary.inputs) {
    const onnx::NodeProto* producer = scope.find(port.tensor).producer;
    port.is_quantized = producer != nullptr && producer->op_type() == "QuantizeLinear";
  }
  for (op::Port& port : boundary.outputs) {
    port.is_quantized =
        port.element() == onnx::TensorProto::INT8 && std::ranges::any_of(boundary.inputs, &op::Port::is_quantized);
  }
}

/// Checks give the original the plugin's inputs. Where those are not its own, the plugin's spelling stands for it.
onnx::NodeProto plugin_spelling(op::Tuned& tuned, const op::Boundary& boundary) {
  onnx::NodeProto node;
  node.set_op_type(tuned.plugin().name);
  node.set_domain(model::kPluginDomain);
  for (const op::Port& port : boundary.inputs) {
    node.add_input(port.tensor);
  }
  for (const op::Port& port : boundary.outputs) {
    node.add_output(port.tensor);
  }
  op::write_attributes(tuned.attributes(), node);
  return node;
}

/// Gives a function of the node's inputs those of the plugin. The others are constants, or of no consequence.
void take_operands(onnx::FunctionProto& body, const op::Tuned& tuned, const model::Graph& graph, size_t index) {
  const model::Site& site = graph.sites()[index];
  const onnx::NodeProto& node = *site.node;
  const std::vector<int> operands = tuned.operands();
  std::vector<std::string> names(node.input_size());
  model::Nodes nodes;
  for (int input = 0, named = 0; input < node.input_size(); ++input) {
    names[input] = model::has_input(node, input) ? body.input(named++) : "";
    if (!names[input].empty() && std::ranges::count(operands, input) == 0) {
      const onnx::TensorProto zero = model::tensor_of(model::Array::zeros(onnx::TensorProto::FLOAT, {1}));
      *nodes.Add() = model::make_constant(names[input], graph.constant(index, node.input(input)).value_or(zero));
      model::import_opset(*body.mutable_opset_import(), "", site.opset);
    }
  }
  names = tuned.pick_operands(names);
  body.mutable_input()->Assign(names.begin(), names.end());
  nodes.MergeFrom(body.node());
  *body.mutable_node() = std::move(nodes);
}

/// Standard operators if the model's opset can say it, and else the original node.
onnx::FunctionProto portable_body(const op::Tuned& tuned, const onnx::FunctionProto& original,
                                  const model::Graph& graph, size_t index) {
  const model::Site& site = graph.sites()[index];
  onnx::FunctionProto body = tuned.definition(site.opset, site.input_types()).value_or(original);
  if (!tuned.operands().empty()) {
    take_operands(body, tuned, graph, index);
  }
  if (site.in_subgraph()) {
    body.add_output("scratch");
    *body.add_node() = model::make_constant("scratch", model::Array::zeros(onnx::TensorProto::INT32, {1}));
    model::import_opset(*body.mutable_opset_import(), "", site.opset);
  }
  return body;
}

}  // namespace

op::Boundary boundary_of(const op::Tuned& tuned, const model::Site& site, const target::Target& target) {
  const onnx::NodeProto node = without_scratch(*site.node);
  const std::vector<Signature> signatures = tuned.signatures();
  op::Boundary boundary;
  boundary.is_data_dependent = tuned.is_data_dependent(site.input_types());
  for (const std::string& name : tuned.pick_operands(std::vector(node.input().begin(), node.input().end()))) {
    if (!name.empty()) {
      const onnx::TypeProto& type = site.scope->find(name).type.proto();
      boundary.inputs.push_back(port_of(name, type, boundary.inputs.size(), signatures, target));
    }
  }
  const std::vector<onnx::TypeProto> inferred = tuned.infer(site.input_types());
  for (int index = 0; index < std::ssize(inferred); ++index) {
    const bool is_named = model::has_output(node, index);
    const onnx::TypeProto& type = is_named ? site.output(index).type.proto() : inferred[index];
    boundary.outputs.push_back(port_of(is_named ? node.output(index) : "", model::without_invented_symbols(type),
                                       boundary.inputs.size() + index, signatures, target));
  }
  add_quantization(boundary, *site.scope);
  return boundary;
}

PluginCall call_of(const std::shared_ptr<op::Tuned>& tuned, const model::Graph& graph, size_t index,
                   const Options& options) {
  const model::Site& site = graph.sites()[index];
  const model::Opsets& opsets = graph.model().proto.opset_import();
  PluginCall call{{site.id}, tuned, boundary_of(*tuned, site, options.target)};
  call.original = model::as_function(without_scratch(graph.node(index)), opsets);
  if (options.portable && tuned->is_portable()) {
    call.portable_body = portable_body(*tuned, call.original, graph, index);
  }
  if (!tuned->operands().empty()) {
    call.original = model::as_function(plugin_spelling(*tuned, call.boundary), opsets);
  }
  call.needs_scratch_output = site.in_subgraph();
  return call;
}

}  // namespace plugsmith::plan

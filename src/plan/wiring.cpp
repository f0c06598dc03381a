#include "plan/wiring.h"

#include <onnx/defs/attr_proto_util.h>

#include "model/weights.h"
#include "plan/legacy.h"

namespace plugsmith::plan {
namespace {

using op::Encoding;

bool is_shape(const op::Port& port) { return port.encoding == Encoding::kShape || port.encoding == Encoding::kExtents; }

std::string carried_stem(const op::Port& port) {
  return port.tensor + (port.encoding == Encoding::kPacked ? "_packed" : "_as_" + model::name_of(port.carrier));
}

/// For an output that the model lacks. TensorRT 8 takes an unread tensor for a branch's output if its name begins with
/// that output's, so these are prefixes.
std::string stem_of_new_output(const op::Port& port, const onnx::NodeProto& node) {
  switch (port.encoding) {
    case Encoding::kCount: return "_count_of_" + node.output(0);
    case Encoding::kExtents: return "_extents_of_" + node.output(0);
    default: return fmt::format("{}_output_{}", node.name(), node.output_size());
  }
}

}  // namespace

Wiring::Key Wiring::key_of(size_t site, const op::Port& port) {
  return {&graph_.edit_scope(site), port.tensor, port.carrier, port.encoding};
}

void Wiring::name_outputs(size_t site, const PluginCall& call) {
  for (const op::Port& port : call.boundary.outputs) {
    if (!port.tensor.empty()) {
      carried_[key_of(site, port)] = port.is_converted() ? graph_.tensor_names.fresh(carried_stem(port)) : port.tensor;
    }
  }
}

std::string Wiring::carry(size_t site, const op::Port& port) {
  const bool is_packed = port.encoding == Encoding::kPacked;
  const auto [entry, is_new] = carried_.try_emplace(key_of(site, port), port.tensor);
  if (!is_new || !(is_packed || port.is_converted())) {
    return entry->second;
  }
  entry->second = graph_.tensor_names.fresh(carried_stem(port));
  if (const std::optional<onnx::TensorProto> values = graph_.constant(site, port.tensor)) {
    const fs::path& path = graph_.model().path;
    graph_.add_initializer(graph_.edit_scope(site), entry->second,
                           is_packed ? model::packed(*values, path) : model::converted(*values, port.carrier, path));
  } else {
    graph_.add(site, model::make_cast(port.tensor, entry->second, port.carrier));
  }
  return entry->second;
}

void Wiring::connect_inputs(size_t site, const PluginCall& call, onnx::NodeProto& node) {
  std::map<std::string, std::string> names;
  for (int index = 0; index < call.sizes.input_size(); ++index) {
    names[call.sizes.input(index)] = call.boundary.inputs.at(index).tensor;
  }
  graph_.add_renamed(site, call.sizes.node(), names);

  std::vector<int64_t> shape_inputs;
  for (const op::Port& port : call.boundary.inputs) {
    switch (port.encoding) {
      case Encoding::kShape:
        shape_inputs.push_back(node.input_size());
        node.add_input(names.at(port.tensor));
        break;
      case Encoding::kExtents: node.add_input(add_as_extents(graph_, site, names.at(port.tensor))); break;
      case Encoding::kPlaceholder:
        node.add_input(graph_.add_constant(site, model::Array::zeros(port.carrier, {1})));
        break;
      default: node.add_input(carry(site, port));
    }
  }
  if (!shape_inputs.empty()) {
    *node.add_attribute() = onnx::MakeAttribute(op::kShapeInputsAttribute, shape_inputs);
  }
}

void Wiring::connect_output(size_t site, const op::Port& port, onnx::NodeProto& node) {
  const bool is_new = port.tensor.empty();
  std::string name =
      is_new ? graph_.tensor_names.fresh(stem_of_new_output(port, node)) : carried_.at(key_of(site, port));
  node.add_output(name);
  onnx::TypeProto type = port.type;
  type.mutable_tensor_type()->set_elem_type(port.carrier);
  graph_.declare(site, name, type);
  if (is_new || !port.is_converted()) {
    return;
  }
  graph_.declare(site, port.tensor, port.type);
  const std::vector<model::Element> casts = casts_back_to(port.element(), target_);
  for (const model::Element element : std::span(casts).first(casts.size() - 1)) {
    name = graph_.add_cast(site, name, element);
  }
  graph_.add(site, model::make_cast(name, port.tensor, casts.back()));
}

void Wiring::connect(size_t site, const PluginCall& call, onnx::NodeProto& node) {
  connect_inputs(site, call, node);
  for (const op::Port& port : call.boundary.outputs) {
    connect_output(site, port, node);
  }
}

onnx::FunctionProto portable_function(const PluginCall& call, const onnx::NodeProto& node, int opset) {
  onnx::FunctionProto function = call.portable_body.value();
  model::Nodes body;
  body.Swap(function.mutable_node());
  for (int index = 0; index < node.input_size(); ++index) {
    const op::Port& port = call.boundary.inputs.at(index);
    const std::string name = fmt::format("plugsmith_input_{}", index);
    if (is_shape(port)) {
      function.add_input(name);
    } else if (port.is_converted()) {
      *function.add_node() = model::make_cast(name, function.input(index), port.element());
      function.set_input(index, name);
    }
  }
  function.mutable_node()->MergeFrom(body);

  const std::vector<op::Port>& ports = call.boundary.outputs;
  for (int index = 0; index < node.output_size(); ++index) {
    const op::Port* port = index < std::ssize(ports) ? &ports[index] : nullptr;
    const std::string name = fmt::format("plugsmith_output_{}", index);
    if (index >= function.output_size()) {  // No other node reads it.
      const int rank = port != nullptr && port->encoding == Encoding::kCount ? 0 : 1;
      *function.add_node() =
          model::make_constant(name, model::Array::zeros(onnx::TensorProto::INT32, model::Extents(rank, 1)));
      function.add_output(name);
    } else if (port != nullptr && port->is_converted()) {
      *function.add_node() = model::make_cast(function.output(index), name, port->carrier);
      function.set_output(index, name);
    }
  }
  if (function.node_size() > body.size()) {
    model::import_opset(*function.mutable_opset_import(), "", std::max(opset, 1));
  }

  function.set_name(node.op_type());
  function.set_domain(node.domain());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    function.add_attribute(attribute.name());
  }
  return function;
}

}  // namespace plugsmith::plan

#include "host/precise.h"

#include "model/analysis.h"
#include "model/editor.h"
#include "model/weights.h"

namespace plugsmith::host {
namespace {

using Proto = onnx::TensorProto;
using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

/// The positions of an integer product's weights and of their zero point.
std::optional<std::pair<int, int>> weight_inputs(const onnx::NodeProto& node) {
  if (model::is_standard(node, "MatMulInteger") || model::is_standard(node, "ConvInteger")) {
    return std::pair(1, 3);
  }
  if (model::is_standard(node, "QLinearMatMul") || model::is_standard(node, "QLinearConv")) {
    return std::pair(3, 5);
  }
  return std::nullopt;
}

bool has_integer_product(const Nodes& nodes) {
  bool found = false;
  model::for_each_node(nodes, [&](const onnx::NodeProto& node) { found = found || weight_inputs(node).has_value(); });
  return found;
}

/// Adds nodes that give `name`: the int8 tensor `input`, or 0 if that is empty, plus 128.
void add_shift(const std::string& input, const std::string& name, Nodes& nodes) {
  *nodes.Add() = model::make_constant(name + " offset", model::integer_array({}, {128}, Proto::INT32));
  if (!input.empty()) {
    *nodes.Add() = model::make_cast(input, name + " wide", Proto::INT32);
    *nodes.Add() = model::make_node("Add", {name + " wide", name + " offset"}, {name + " sum"});
  }
  *nodes.Add() = model::make_cast(name + (input.empty() ? " offset" : " sum"), name, Proto::UINT8);
}

/// `site` starts at that of the first node, and ends after the last.
void shift_weights(Nodes& nodes, std::vector<model::Site>::const_iterator& site) {
  Nodes given;
  given.Swap(&nodes);
  for (onnx::NodeProto& node : given) {
    if (const auto at = weight_inputs(node);
        at && site->input(0).type.element() == Proto::UINT8 && site->input(at->first).type.element() == Proto::INT8) {
      while (node.input_size() <= at->second) {
        node.add_input();
      }
      for (const int input : {at->first, at->second}) {
        const std::string name = fmt::format("{} unsigned {}", node.output(0), input);
        add_shift(node.input(input), name, nodes);
        node.set_input(input, name);
      }
    }
    ++site;
    for (onnx::GraphProto* body : model::subgraphs_of(node)) {
      shift_weights(*body->mutable_node(), site);
    }
    *nodes.Add() = std::move(node);
  }
}

void shift_weights(Nodes& nodes, const model::Analysis& analysis) {
  auto site = analysis.sites().begin();
  shift_weights(nodes, site);
}

onnx::ModelProto with_typed_inputs(const onnx::FunctionProto& region, const std::vector<model::Array>& inputs) {
  onnx::ModelProto model;
  *model.mutable_opset_import() = region.opset_import();
  *model.mutable_graph()->mutable_node() = region.node();
  for (int index = 0; index < region.input_size(); ++index) {
    onnx::ValueInfoProto& input = *model.mutable_graph()->add_input();
    input.set_name(region.input(index));
    *input.mutable_type() = model::tensor_type(inputs.at(index).element, inputs.at(index).extents);
  }
  return model;
}

}  // namespace

bool is_narrow(int64_t element) { return element == Proto::FLOAT16 || element == Proto::BFLOAT16; }

onnx::FunctionProto widened(const onnx::FunctionProto& region) {
  onnx::FunctionProto wide = region;
  wide.clear_node();
  for (onnx::NodeProto node : region.node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t() && is_narrow(attribute.t().data_type())) {
        *attribute.mutable_t() = model::tensor_of(model::read_tensor(attribute.t(), {}).converted(Proto::FLOAT));
      } else if ((attribute.name().ends_with("dtype") || attribute.name().ends_with("datatype")) &&
                 is_narrow(attribute.i())) {
        attribute.set_i(Proto::FLOAT);
      }
    }
    *wide.add_node() = node;
    if (model::is_standard(node, "Cast") && is_narrow(model::int_attribute(node, "to", 0))) {
      wide.mutable_node()->rbegin()->set_output(0, node.output(0) + " rounded");
      *wide.add_node() = model::make_cast(node.output(0) + " rounded", node.output(0), Proto::FLOAT);
    }
  }
  return wide;
}

std::optional<onnx::FunctionProto> with_unsigned_weights(const onnx::FunctionProto& region,
                                                         const std::vector<model::Array>& inputs) {
  if (!has_integer_product(region.node())) {
    return std::nullopt;
  }
  onnx::FunctionProto shifted = region;
  shift_weights(*shifted.mutable_node(), model::Analysis(with_typed_inputs(region, inputs)));
  return shifted.node_size() > region.node_size() ? std::optional(shifted) : std::nullopt;
}

onnx::ModelProto with_unsigned_weights(model::Model model) {
  if (has_integer_product(model.proto.graph().node())) {
    const model::Analysis analysis(model::without_weights(model));
    shift_weights(*model.proto.mutable_graph()->mutable_node(), analysis);
  }
  return std::move(model.proto);
}

}  // namespace plugsmith::host

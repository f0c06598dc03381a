#include "checks/oracle/precise.h"

#include <onnx/defs/attr_proto_util.h>

#include "model/definitions.h"
#include "model/graph.h"
#include "model/weights.h"
#include "plan/registry.h"

namespace plugsmith::checks {
namespace {

using Proto = onnx::TensorProto;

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

bool is_integer_product(const onnx::NodeProto& node) { return weight_inputs(node).has_value(); }

/// Gives the name of the int8 tensor `input`, or of 0 if that is empty, plus 128.
std::string add_shift(model::Graph& graph, size_t site, const std::string& input) {
  const std::string offset = graph.add_constant(site, model::integer_array({}, {128}, Proto::INT32));
  const std::string sum =
      input.empty() ? offset : graph.add(site, "Add", {graph.add_cast(site, input, Proto::INT32), offset});
  return graph.add_cast(site, sum, Proto::UINT8);
}

}  // namespace

bool is_16_bit_float(int64_t element) { return element == Proto::FLOAT16 || element == Proto::BFLOAT16; }

bool never_rounds(const onnx::NodeProto& node) {
  return node.op_type().starts_with("Bitwise") ||
         is_one_of(node,
                   "Abs And ArgMax ArgMin BitCast Cast CastLike Ceil CenterCropPad Clip Compress Concat Constant "
                   "ConstantOfShape cummax cummin DepthToSpace Equal Expand EyeLike Flatten Floor Gather "
                   "GatherElements GatherND GlobalMaxPool Greater GreaterOrEqual Hardmax Identity IsInf IsNaN Less "
                   "LessOrEqual Max MaxPool MaxUnpool Min MMCVCornerPool Neg NonZero Not OneHot Or Pad ReduceMax "
                   "ReduceMin Relu Reshape ReverseSequence Round Shape Sign Size Slice SpaceToDepth Split Squeeze "
                   "TensorScatter ThresholdedRelu Tile TopK Transpose Trilu Unique Unsqueeze Where Xor");
}

model::Model with_typed_inputs(const onnx::FunctionProto& region, const std::vector<model::Array>& inputs) {
  onnx::ModelProto model;
  *model.mutable_opset_import() = region.opset_import();
  *model.mutable_graph()->mutable_node() = region.node();
  for (int index = 0; index < region.input_size(); ++index) {
    onnx::ValueInfoProto& input = *model.mutable_graph()->add_input();
    input.set_name(region.input(index));
    *input.mutable_type() = model::tensor_type(inputs.at(index).element, inputs.at(index).extents);
  }
  return {std::move(model), {}};
}

const model::Inference& region_inference() {
  static const plan::Registry lowerings;
  return lowerings.operators;
}

onnx::FunctionProto with_seeds(const onnx::FunctionProto& region) {
  onnx::FunctionProto seeded = region;
  seeded.clear_node();
  for (onnx::NodeProto node : region.node()) {
    const int64_t seed = 1 + seeded.node_size();
    if (model::is_standard(node, "Bernoulli")) {
      const std::string& name = node.output(0);
      *seeded.add_node() = model::make_node("RandomUniformLike", {node.input(0)}, {name + " chance"},
                                            {onnx::MakeAttribute("seed", static_cast<float>(seed))});
      *seeded.add_node() = model::make_node("Less", {name + " chance", node.input(0)}, {name + " drawn"});
      const auto element = static_cast<model::Element>(model::int_attribute(node, "dtype", Proto::UNDEFINED));
      node = element != Proto::UNDEFINED ? model::make_cast(name + " drawn", name, element)
                                         : model::make_node("CastLike", {name + " drawn", node.input(0)}, {name});
    } else if (model::is_random(node)) {
      auto& all = *node.mutable_attribute();
      all.erase(std::remove_if(all.begin(), all.end(), [](const auto& one) { return one.name() == "seed"; }),
                all.end());
      *node.add_attribute() = model::is_standard(node, "Dropout")
                                  ? onnx::MakeAttribute("seed", seed)
                                  : onnx::MakeAttribute("seed", static_cast<float>(seed));
    }
    *seeded.add_node() = std::move(node);
  }
  return seeded;
}

onnx::FunctionProto widened(const onnx::FunctionProto& region) {
  onnx::FunctionProto wide = region;
  wide.clear_node();
  for (onnx::ValueInfoProto& declared : *wide.mutable_value_info()) {
    if (is_16_bit_float(model::Type(&declared.type()).element())) {
      declared.mutable_type()->mutable_tensor_type()->set_elem_type(Proto::FLOAT);
    }
  }
  for (onnx::NodeProto node : region.node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t() && is_16_bit_float(attribute.t().data_type())) {
        *attribute.mutable_t() = model::tensor_of(model::read_tensor(attribute.t(), {}).converted(Proto::FLOAT));
      } else if ((attribute.name().ends_with("dtype") || attribute.name().ends_with("datatype")) &&
                 is_16_bit_float(attribute.i())) {
        attribute.set_i(Proto::FLOAT);
      }
    }
    *wide.add_node() = node;
    if (model::is_standard(node, "Cast") && is_16_bit_float(model::int_attribute(node, "to", 0))) {
      wide.mutable_node()->rbegin()->set_output(0, node.output(0) + " rounded");
      *wide.add_node() = model::make_cast(node.output(0) + " rounded", node.output(0), Proto::FLOAT);
    }
  }
  return wide;
}

std::optional<onnx::FunctionProto> with_unsigned_weights(const onnx::FunctionProto& region,
                                                         const std::vector<model::Array>& inputs) {
  if (!model::any_node(region.node(), is_integer_product)) {
    return std::nullopt;
  }
  model::Model model = with_typed_inputs(region, inputs);
  make_weights_unsigned(model, region_inference());
  onnx::FunctionProto shifted = region;
  shifted.mutable_node()->Swap(model.proto.mutable_graph()->mutable_node());
  return shifted.node_size() > region.node_size() ? std::optional(shifted) : std::nullopt;
}

void make_weights_unsigned(model::Model& model, const model::Inference& inference) {
  if (!model::any_node(model.proto.graph().node(), is_integer_product)) {
    return;
  }
  model::Graph graph(model, inference);
  for (size_t index = 0; index < graph.sites().size(); ++index) {
    const model::Site& site = graph.sites()[index];
    onnx::NodeProto& node = graph.edit(index);
    if (const auto at = weight_inputs(node);
        at && site.input(0).type.element() == Proto::UINT8 && site.input(at->first).type.element() == Proto::INT8) {
      while (node.input_size() <= at->second) {
        node.add_input();
      }
      for (const int input : {at->first, at->second}) {
        node.set_input(input, add_shift(graph, index, node.input(input)));
      }
    }
  }
  graph.commit();
}

void sample_in_one_type(model::Model& model, const model::Inference& inference) {
  const auto samples = [](const onnx::NodeProto& node) { return model::is_standard(node, "GridSample"); };
  if (!model::any_node(model.proto.graph().node(), samples)) {
    return;
  }
  model::Graph graph(model, inference);
  for (size_t index = 0; index < graph.sites().size(); ++index) {
    const model::Site& site = graph.sites()[index];
    const model::Element element = site.input(0).type.element();
    const model::Element of_grid = site.input(1).type.element();
    if (!samples(*site.node) || !model::is_float(element) || !model::is_float(of_grid) || element == of_grid) {
      continue;
    }
    onnx::NodeProto& node = graph.edit(index);
    for (const int input : {0, 1}) {
      node.set_input(input, graph.add_cast(index, node.input(input), Proto::FLOAT));
    }
    const std::string name = node.output(0);
    graph.add(index, model::make_cast(graph.divert_output(index, 0, "_as_float32"), name, element));
  }
  graph.commit();
}

}  // namespace plugsmith::checks

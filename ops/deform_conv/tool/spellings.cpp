// The ONNX nodes that this folder's plugins answer to.
#include "base/text.h"
#include "deform_conv/tool/nodes.h"
#include "model/graph.h"
#include "operator/plugin_node.h"
#include "operator/tuned_support.h"
#include "plan/registry.h"

namespace plugsmith::deform_conv {
namespace {

using onnx::NodeProto;
using op::int32_attribute;
using List = std::vector<int32_t>;
using Node = std::unique_ptr<op::Tuned>;

constexpr int kAbsent = 99;  // A position that no node has

/// What does not fit is still too large for `validate`.
int32_t saturated(int64_t value) { return static_cast<int32_t>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX)); }

/// A single number stands for all `count`.
List read_list(const NodeProto& node, const std::string& name, size_t count, int32_t fallback) {
  const onnx::AttributeProto* attribute = model::find_attribute(node, name);
  if (attribute == nullptr || attribute->type() == onnx::AttributeProto::INT) {
    return List(count, int32_attribute(node, name, fallback));
  }
  List values;
  std::ranges::transform(model::ints_attribute(node, name), std::back_inserter(values), saturated);
  return values.size() == 1 ? List(count, values[0]) : values;
}

template <class Tuned>
Node validated(const NodeProto& node, std::unique_ptr<Tuned> tuned) {
  op::check_status(node, tuned->op.validate());
  return tuned;
}

/// Other than two spatial axes are left to the compiler.
Node read_standard(const NodeProto& node) {
  for (const char* name : {"strides", "dilations", "kernel_shape", "pads"}) {
    const size_t count = model::ints_attribute(node, name).size();
    if (count != 0 && count != (name[0] == 'p' ? 4 : 2)) {
      return nullptr;
    }
  }
  op::check_arity(node, 3, 1, 2);
  auto tuned = std::make_unique<ConvolutionNode>(node, ConvolutionNode::Positions{1, 2, 3, 4});
  tuned->op.window = {read_list(node, "strides", 2, 1), read_list(node, "pads", 4, 0),
                      read_list(node, "dilations", 2, 1), int32_attribute(node, "group", 1)};
  tuned->op.offset_group = int32_attribute(node, "offset_group", 1);
  tuned->kernel_shape = model::ints_attribute(node, "kernel_shape");
  return validated(node, std::move(tuned));
}

/// mmcv's and those made after it. Lists start with the height, as in the PyTorch modules that they come from.
Node read_mmcv(const NodeProto& node, bool modulated) {
  op::check_attribute_names(node, {"stride", "padding", "dilation", "groups", "deform_groups", "group",
                                   "deformable_group", "deformable_groups", "bias", "im2col_step"});
  op::check_arity(node, modulated ? 4 : 3, 1, modulated ? 1 : 0);
  List pads = read_list(node, "padding", 2, 0);
  if (pads.size() == 4 && pads[0] == pads[1] && pads[2] == pads[3]) {  // mmdeploy's
    pads = {pads[0], pads[2]};
  }
  if (pads.size() != 2) {
    throw model::error_at(node, "attribute \"padding\" must be (h, w) or (h, h, w, w), but is ({}); check the export",
                          fmt::join(pads, ", "));
  }
  auto tuned = std::make_unique<ConvolutionNode>(
      node, modulated ? ConvolutionNode::Positions{3, 1, 4, 2} : ConvolutionNode::Positions{2, 1, kAbsent, kAbsent});
  tuned->op.window = {read_list(node, "stride", 2, 1),
                      {pads[0], pads[1], pads[0], pads[1]},
                      read_list(node, "dilation", 2, 1),
                      int32_attribute(node, "groups", int32_attribute(node, "group", 1))};
  tuned->op.offset_group = int32_attribute(
      node, "deform_groups", int32_attribute(node, "deformable_group", int32_attribute(node, "deformable_groups", 1)));
  return validated(node, std::move(tuned));
}

/// torchvision's operator as PyTorch calls it: five tensors, and then nine scalars, which must be constants.
class TorchvisionNode final : public ConvolutionNode {
 public:
  static constexpr int kTensors = 5;
  static constexpr int kScalars = 9;

  explicit TorchvisionNode(const NodeProto& node) : ConvolutionNode(node, {1, 2, 4, 3}) { op.has_mask = false; }

  void bind(const model::Site& site) override {
    List scalars;
    for (int input = kTensors; input < kTensors + kScalars; ++input) {
      const std::optional<model::Array> values = site.constant(input);
      if (!values || values->size() != 1 || model::is_float(values->element)) {
        return;
      }
      scalars.push_back(saturated(values->integer(0)));
    }
    op.window = {{scalars[0], scalars[1]},
                 {scalars[2], scalars[3], scalars[2], scalars[3]},
                 {scalars[4], scalars[5]},
                 scalars[6]};
    op.offset_group = scalars[7];
    op.has_mask = scalars[8] != 0;
    is_read_ = true;
  }

  std::optional<std::string> adapt(const std::vector<model::Type>& inputs) override {
    if (const Status status = op.validate(); !status.ok()) {
      throw Error("of its scalar inputs, {}; check the export", status.message());
    }
    return is_read_ ? ConvolutionNode::adapt(inputs)
                    : "its last nine inputs must be constant integers; export the model with constant folding";
  }

  /// Type inference sees no constants, and needs none.
  Status shapes(Shapes& shapes) const override {
    const std::vector<Shape>& inputs = shapes.inputs;
    if (is_read_ || inputs[0].rank() != 4 || inputs[1].rank() != 4 || inputs[2].rank() != 4) {
      return op.shapes(shapes);
    }
    shapes.outputs[0] = {inputs[0][0], inputs[1][0], inputs[2][2], inputs[2][3]};
    return {};
  }

 private:
  bool is_read_ = false;
};

/// DCNv3 has many forks. One with attributes of its own is left to a spec.
Node read_dcnv3(const NodeProto& node) {
  static const std::vector<std::string> known = split(
      "kernel_h kernel_w stride_h stride_w pad_h pad_w dilation_h dilation_w group group_channels offset_scale "
      "im2col_step remove_center",
      ' ');
  if (!std::ranges::all_of(node.attribute(), [](const auto& attribute) {
        return op::is_key_attribute(attribute.name()) || std::ranges::count(known, attribute.name()) > 0;
      })) {
    return nullptr;
  }
  op::check_arity(node, 3, 1);
  const auto pair = [&](const std::string& stem, int32_t fallback) {
    return List{int32_attribute(node, stem + "_h", fallback), int32_attribute(node, stem + "_w", fallback)};
  };
  const List pads = pair("pad", 0);
  auto tuned = std::make_unique<AggregationNode>();
  tuned->op.window = {
      pair("stride", 1), {pads[0], pads[1], pads[0], pads[1]}, pair("dilation", 1), int32_attribute(node, "group", 1)};
  tuned->op.kernel_shape = pair("kernel", 3);
  tuned->op.offset_scale = model::float_attribute(node, "offset_scale", 1);
  tuned->op.remove_center = op::flag_attribute(node, "remove_center", false);
  tuned->channels = int64_t{tuned->op.window.group} * int32_attribute(node, "group_channels", 0);
  return validated(node, std::move(tuned));
}

Node read_own_convolution(const NodeProto& node) {
  DeformConv op;
  op::read_attributes(node, op.attributes());
  op::check_arity(node, op.input_count(), 1);
  auto tuned = std::make_unique<ConvolutionNode>(node, ConvolutionNode::Positions{1, 2, 3, op.input_count() - 1});
  tuned->op = op;
  return validated(node, std::move(tuned));
}

Node read_own_aggregation(const NodeProto& node) {
  auto tuned = std::make_unique<AggregationNode>();
  op::read_attributes(node, tuned->attributes());
  op::check_arity(node, 3, 1);
  return validated(node, std::move(tuned));
}

std::unique_ptr<op::Tuned> match(const NodeProto& node) {
  const std::string& op = node.op_type();
  if (model::is_standard(node, "DeformConv")) {
    return read_standard(node);
  }
  if (op == "MMCVDeformConv2d" || op == "MMCVModulatedDeformConv2d" || op == "ModulatedDeformConv2d" ||
      op == "ModulatedDeformableConv2dTRT" || op == "ModulatedDeformableConv2dTRT2") {
    return read_mmcv(node, op != "MMCVDeformConv2d");
  }
  if (op == "deform_conv2d" && node.input_size() == TorchvisionNode::kTensors + TorchvisionNode::kScalars) {
    op::check_attribute_names(node, {});
    op::check_arity(node, 3, 1, node.input_size() - 3);
    return std::make_unique<TorchvisionNode>(node);
  }
  return op == "TRTDCNv3"                                   ? read_dcnv3(node)
         : op::is_plugin_node(node, DeformConv::kName)      ? read_own_convolution(node)
         : op::is_plugin_node(node, DeformAggregate::kName) ? read_own_aggregation(node)
                                                            : nullptr;
}

}  // namespace

void register_with(plan::Registry& registry) {
  registry.operators.add_spelling(match);
  registry.fusions.emplace_back(fuse_neighbours);
}

}  // namespace plugsmith::deform_conv

// The two plugins of this folder: their attributes, types and shapes. docs/deform-conv.md describes them for users.
#pragma once

#include <cmath>
#include <vector>

#include "deform_conv/layout.h"
#include "plugsmith/tensorrt/combinations.h"
#include "plugsmith/variants.h"

namespace plugsmith::deform_conv {

/// `inputs` tensors and an output, all of the same floating-point type.
inline std::vector<Signature> uniform_signatures(int inputs) {
  std::vector<Signature> signatures;
  for (const DataType type : compiled_types()) {
    signatures.push_back({std::vector<DataType>(inputs, type), {type}});
  }
  return signatures;
}

/// What both plugins have. Lists start with the height.
struct Window {
  /// The limit of an attribute or a spatial extent, so that positions fit in int
  static constexpr int32_t kLargest = 1 << 24;

  std::vector<int32_t> strides = {1, 1};
  std::vector<int32_t> pads = {0, 0, 0, 0};  ///< Top, left, bottom, right
  std::vector<int32_t> dilations = {1, 1};
  int32_t group = 1;

  Status validate() const {
    PLUGSMITH_TRY(expect_list("strides", strides, 2, 1, kLargest));
    PLUGSMITH_TRY(expect_list("pads", pads, 4, -kLargest, kLargest));
    PLUGSMITH_TRY(expect_list("dilations", dilations, 2, 1, kLargest));
    return expect_list("group", {group}, 1, 1, kLargest);
  }

  Dim pixels(int axis, const Dim& texels, const Dim& taps) const {
    return max(floor_div(texels + pads[axis] + pads[axis + 2] - (taps - 1) * dilations[axis] - 1, strides[axis]) + 1,
               0);
  }

  /// The part of a Problem that follows from the extents of the batch and the channels, and these of each axis.
  Status describe(Problem& problem, const Shape& sizes, const Shape& texels, const Shape& pixels,
                  const Shape& taps) const {
    for (int index = 0; index < 2; ++index) {
      if (std::max({sizes[index].value(), texels[index].value(), pixels[index].value(), taps[index].value()}) >
          kLargest) {
        return Status::error("no extent may be larger than 2^24, but the batch and the channels are ", sizes.text(),
                             ", the input ", texels.text(), " and the output ", pixels.text());
      }
      const auto of = [&](const Shape& shape) { return static_cast<int32_t>(shape[index].value()); };
      (index == 0 ? problem.batch : problem.channels) = of(sizes);
      (index == 0 ? problem.y : problem.x) =
          Axis{of(texels), of(pixels), of(taps), strides[index], pads[index], dilations[index]};
    }
    return {};
  }
};

inline Status require_shape(const char* what, const Shape& shape, const char* formula, const Shape& expected) {
  return differ(shape, expected)
             ? Status::error(what, " must be ", formula, ", here ", expected.text(), ", but found ", shape.text())
             : Status();
}

/// ONNX's DeformConv in two dimensions. The inputs are X [N,C,H,W], W [O,C/group,kh,kw], the offsets, and then the bias
/// and the mask if there are any.
struct DeformConv : Operator {
  static constexpr const char* kName = "PlugsmithDeformConv";
  static constexpr size_t kOffsets = 2;

  Window window;
  int32_t offset_group = 1;
  bool has_bias = false;
  bool has_mask = false;
  bool has_joined_mask = false;  ///< The offsets' tensor goes on with the mask, before its sigmoid.
  float negative_slope = 1;      ///< The factor on negative results: 0 is a Relu.

  std::vector<Attribute> attributes() {
    return {{"strides", &window.strides},
            {"pads", &window.pads},
            {"dilations", &window.dilations},
            {"group", &window.group},
            {"offset_group", &offset_group},
            {"has_bias", &has_bias},
            {"has_mask", &has_mask},
            {"has_joined_mask", &has_joined_mask},
            {"negative_slope", &negative_slope}};
  }

  Status validate() const {
    PLUGSMITH_TRY(window.validate());
    if (has_mask && has_joined_mask) {
      return Status::error("only one of the attributes \"has_mask\" and \"has_joined_mask\" may be set");
    }
    return expect_list("offset_group", {offset_group}, 1, 1, Window::kLargest);
  }

  int input_count() const { return 3 + (has_bias ? 1 : 0) + (has_mask ? 1 : 0); }
  std::vector<Signature> signatures() const { return uniform_signatures(input_count()); }
  std::vector<Signature> optional_signatures() const {
    std::vector<Signature> all;
    for (const Signature& linear : signatures()) {
      if (kHasChannelLast && size_of(linear.inputs[0]) == 2) {
        Signature signature = all.emplace_back(tensorrt::with_channels_last(linear, 4));
        signature.formats[kOffsets] = tensorrt::kHwc8;
        all.push_back(signature);
      }
    }
    return all;
  }

  Status shapes(Shapes& shapes) const {
    const Shape& input = shapes.inputs[0];
    const Shape& weights = shapes.inputs[1];
    const Shape& offsets = shapes.inputs[2];
    if (input.rank() != 4 || weights.rank() != 4 || differ(min(weights.volume(2), 1), 1)) {
      return Status::error(
          "the input must be [N,C,H,W] and the weights [O,C/group,kh,kw], with a window that is not "
          "empty, but they are ",
          input.text(), " and ", weights.text());
    }
    if (differ(weights[1] * window.group, input[1]) || differ(floor_mod(weights[0], window.group), 0)) {
      return Status::error("for ", window.group,
                           " groups, the weights must be [O,C/group,kh,kw] with O a multiple of "
                           "that, but the input is ",
                           input.text(), " and the weights are ", weights.text());
    }
    if (differ(floor_mod(input[1], offset_group), 0)) {
      return Status::error("the channels must be a multiple of the ", offset_group, " offset groups, but the input is ",
                           input.text());
    }
    const Dim sites = weights.volume(2) * offset_group;
    PLUGSMITH_TRY(require_shape("the offsets", offsets,
                                has_joined_mask ? "[N,3*offset_group*kh*kw,Ho,Wo]" : "[N,2*offset_group*kh*kw,Ho,Wo]",
                                {input[0], sites * (has_joined_mask ? 3 : 2), window.pixels(0, input[2], weights[2]),
                                 window.pixels(1, input[3], weights[3])}));
    if (has_bias) {
      PLUGSMITH_TRY(require_shape("the bias", shapes.inputs[3], "[O]", {weights[0]}));
    }
    if (has_mask) {
      PLUGSMITH_TRY(require_shape("the mask", shapes.inputs[input_count() - 1], "[N,offset_group*kh*kw,Ho,Wo]",
                                  {input[0], sites, offsets[2], offsets[3]}));
    }
    shapes.outputs[0] = {input[0], weights[0], offsets[2], offsets[3]};
    return {};
  }

  void workspace(const Shapes& shapes, WorkspacePlan& plan) const {
    const ScratchBytes bytes(shapes.inputs[0], shapes.inputs[1], shapes.outputs[0], window.group, offset_group,
                             static_cast<int64_t>(size_of(shapes.types[0])));
    for (const Dim& own : {bytes.copy, bytes.packed, bytes.partial_sums}) {
      plan.add<char>(own);
    }
  }

  Status describe(Convolution& problem, const Shape& input, const Shape& weights, const Shape& offsets) const {
    problem.outputs = static_cast<int32_t>(weights[0].value());
    problem.groups = window.group;
    problem.offset_groups = offset_group;
    problem.has_joined_mask = has_joined_mask;
    problem.negative_slope = negative_slope;
    return window.describe(problem, {input[0], input[1]}, {input[2], input[3]}, {offsets[2], offsets[3]},
                           {weights[2], weights[3]});
  }

  Status describe(Convolution& problem, const Call& call) const {
    const std::vector<Input>& inputs = call.inputs;
    PLUGSMITH_TRY(describe(problem, inputs[0].shape, inputs[1].shape, inputs[2].shape));
    constexpr int64_t kMost = 1 << 30;  // The kernels count pieces, planes and pixels in 32 bits.
    if (std::max(call.plan.capacity(0), call.plan.capacity(1)) >= 2 * kMost * kPieceBytes ||
        std::max({problem.batch * problem.pixels(), problem.batch * inputs[2].extent(1), inputs[1].extent(0)}) >=
            kMost) {
      return Status::error(
          "the kernels take fewer than 2^30 output pixels and 32 GB of scratch memory, but the input is ",
          inputs[0].shape.text(), " and the weights are ", inputs[1].shape.text(), "; split the batch");
    }
    problem.is_channel_last = inputs[0].format != Format::kLinear;
    if (problem.is_channel_last && (problem.channels % 8 != 0 || problem.outputs % 8 != 0)) {
      return Status::misfit("a channel-last input and output must have a multiple of 8 channels");
    }
    if (const Input& offsets = inputs[kOffsets]; offsets.format != Format::kLinear) {
      problem.offsets_per_pixel = static_cast<int32_t>(tensorrt::padded_channels(offsets.extent(1), offsets.format));
    }
    problem.input = inputs[0].data;
    problem.weights = inputs[1].data;
    problem.offsets = inputs[2].data;
    problem.bias = has_bias ? inputs[3].data : nullptr;
    problem.mask = has_mask ? inputs[input_count() - 1].data : nullptr;
    problem.output = call.outputs[0].data;
    problem.stream = call.stream;
    problem.copy = call.buffer<char>(0);
    problem.packed = call.buffer<char>(1);
    problem.partial_sums = call.buffer<float>(2);
    problem.partial_capacity = call.plan.capacity(2) / int64_t{sizeof(float)};
    return {};
  }

  Status enqueue(const Call& call) const {
    if (call.outputs[0].size() == 0) {
      return {};
    }
    Convolution problem;
    PLUGSMITH_TRY(describe(problem, call));
    return with_compiled_type(call.inputs[0].type, [&](auto element) { return convolve<decltype(element)>(problem); });
  }
};

/// InternImage's DCNv3, which has no weights: each group of channels of X [N,H,W,C] is a sum of its samples, times the
/// mask. Its offsets are (x, y), and its taps run down the window's columns.
struct DeformAggregate : Operator {
  static constexpr const char* kName = "PlugsmithDeformAggregate";

  Window window;
  std::vector<int32_t> kernel_shape = {3, 3};
  float offset_scale = 1;  ///< A factor of each tap's whole distance from the window's centre
  bool remove_center = false;

  std::vector<Attribute> attributes() {
    return {{"kernel_shape", &kernel_shape},  {"strides", &window.strides}, {"pads", &window.pads},
            {"dilations", &window.dilations}, {"group", &window.group},     {"offset_scale", &offset_scale},
            {"remove_center", &remove_center}};
  }

  Status validate() const {
    PLUGSMITH_TRY(window.validate());
    PLUGSMITH_TRY(expect_list("kernel_shape", kernel_shape, 2, 1, Window::kLargest));
    if (static_cast<double>(taps()) * window.group > Window::kLargest) {
      return Status::error("a pixel may have up to 2^24 taps, but has ", taps(), " in each of ", window.group,
                           " groups");
    }
    return std::isfinite(offset_scale)
               ? Status()
               : Status::error("attribute \"offset_scale\" must be finite, but is ", offset_scale);
  }

  int64_t taps() const { return int64_t{kernel_shape[0]} * kernel_shape[1] - (remove_center ? 1 : 0); }
  std::vector<Signature> signatures() const { return uniform_signatures(3); }

  Status shapes(Shapes& shapes) const {
    const Shape& input = shapes.inputs[0];
    const Shape& offsets = shapes.inputs[1];
    if (input.rank() != 4 || differ(floor_mod(input[3], window.group), 0)) {
      return Status::error("the input must be [N,H,W,C] with C a multiple of the ", window.group, " groups, but is ",
                           input.text());
    }
    const int64_t sites = taps() * window.group;
    PLUGSMITH_TRY(require_shape("the offsets", offsets, "[N,Ho,Wo,2*group*taps]",
                                {input[0], window.pixels(0, input[1], kernel_shape[0]),
                                 window.pixels(1, input[2], kernel_shape[1]), 2 * sites}));
    PLUGSMITH_TRY(
        require_shape("the mask", shapes.inputs[2], "[N,Ho,Wo,group*taps]", {input[0], offsets[1], offsets[2], sites}));
    shapes.outputs[0] = {input[0], offsets[1], offsets[2], input[3]};
    return {};
  }

  Status describe(Aggregation& problem, const Shape& input, const Shape& offsets) const {
    problem.offset_groups = window.group;
    problem.offset_scale = offset_scale;
    problem.remove_center = remove_center;
    return window.describe(problem, {input[0], input[3]}, {input[1], input[2]}, {offsets[1], offsets[2]},
                           {kernel_shape[0], kernel_shape[1]});
  }

  Status enqueue(const Call& call) const {
    const Input& input = call.inputs[0];
    if (call.outputs[0].size() == 0) {
      return {};
    }
    Aggregation problem;
    PLUGSMITH_TRY(describe(problem, input.shape, call.inputs[1].shape));
    if (std::max(call.outputs[0].size(), input.shape.volume(1).value()) > INT32_MAX) {
      return Status::error("the output and each image must have fewer than 2^31 elements, but the input is ",
                           input.shape.text(), "; split the batch");
    }
    problem.input = input.data;
    problem.offsets = call.inputs[1].data;
    problem.mask = call.inputs[2].data;
    problem.output = call.outputs[0].data;
    problem.stream = call.stream;
    return with_compiled_type(input.type, [&](auto element) { return aggregate<decltype(element)>(problem); });
  }
};

}  // namespace plugsmith::deform_conv

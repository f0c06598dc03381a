#include "deform_conv/tool/nodes.h"

#include "base/error.h"
#include "deform_conv/tool/reference.h"
#include "operator/tuned_support.h"

namespace plugsmith::deform_conv {
namespace {

using model::Array;
using model::Extents;
using model::Type;
using op::known_extent_or;
using op::random_array;
using op::values_of;

constexpr int kFirstOpset = 19;  // With DeformConv

/// The references trust their shapes, and so would the kernels.
template <class Op>
Extents output_extents(const Op& op, const std::vector<Array>& inputs) {
  Shapes shapes;
  std::ranges::transform(inputs, std::back_inserter(shapes.inputs), op::shape_of, &Array::extents);
  shapes.outputs.resize(1);
  op::check_status(op.shapes(shapes));
  Extents extents;
  std::ranges::transform(shapes.outputs[0], std::back_inserter(extents), &Dim::value);
  return extents;
}

std::string onnx_attributes(const Window& window, int64_t groups, int64_t offset_groups) {
  return fmt::format("strides = [{}], pads = [{}], dilations = [{}], group = {}, offset_group = {}",
                     fmt::join(window.strides, ", "), fmt::join(window.pads, ", "), fmt::join(window.dilations, ", "),
                     groups, offset_groups);
}

/// A sample's extents along one axis, which is `position` in the input and in the offsets. The recipe ends with the
/// output's.
struct Span {
  int64_t texels;
  int64_t pixels;

  Span(const Window& window, int axis, int64_t taps, const Type& input, const Type& offsets, int position,
       const op::Recipe& recipe) {
    const int64_t wanted = recipe.extent(recipe.extents.size() - 2 + axis, offsets, position);
    texels = std::max<int64_t>(1, (wanted - 1) * window.strides[axis] + (taps - 1) * window.dilations[axis] + 1 -
                                      window.pads[axis] - window.pads[axis + 2]);
    texels = recipe.is_declared ? known_extent_or(input, position, texels) : texels;
    pixels = window.pixels(axis, texels, taps).value();
  }
};

}  // namespace

ConvolutionNode::ConvolutionNode(const onnx::NodeProto& node, const Positions& positions) : positions_(positions) {
  std::ranges::transform(node.input(), std::back_inserter(named_),
                         [](const std::string& name) { return !name.empty(); });
  op.has_bias = model::has_input(node, positions.bias);
  op.has_mask = model::has_input(node, positions.mask);
}

std::vector<int> ConvolutionNode::operands() const {
  std::vector<int> order = {0, positions_.weights, positions_.offsets};
  order.insert(order.end(), op.has_bias ? 1 : 0, positions_.bias);
  order.insert(order.end(), op.has_mask ? 1 : 0, positions_.mask);
  return order.size() == named_.size() && std::ranges::is_sorted(order) ? std::vector<int>() : order;
}

std::optional<std::string> ConvolutionNode::adapt(const std::vector<Type>& inputs) {
  const Type& weights = inputs[positions_.weights];
  for (int axis = 0; axis < std::ssize(kernel_shape); ++axis) {
    if (known_extent_or(weights, 2 + axis, kernel_shape[axis]) != kernel_shape[axis]) {
      throw Error("attribute \"kernel_shape\" is {}, but the weights are {}; check the export",
                  model::text_of(kernel_shape), model::text_of(weights.extents()));
    }
  }
  const int rank = inputs[0].rank().value_or(weights.rank().value_or(inputs[positions_.offsets].rank().value_or(4)));
  if (rank == 4) {
    return std::nullopt;
  }
  return fmt::format("the tuned kernel takes 4-D inputs, but this one is {}-D; export ONNX's DeformConv", rank);
}

std::optional<onnx::FunctionProto> ConvolutionNode::definition(int opset, const std::vector<Type>& /*inputs*/) const {
  if (opset < kFirstOpset) {
    return std::nullopt;
  }
  std::vector<std::string> names;
  for (size_t index = 0; index < named_.size(); ++index) {
    names.insert(names.end(), named_[index] ? 1 : 0, fmt::format("input{}", index));
  }
  std::string body;
  std::string offsets = fmt::format("input{}", positions_.offsets);
  std::string mask = op.has_mask ? fmt::format(", input{}", positions_.mask) : "";
  if (op.has_joined_mask) {
    body = fmt::format(R"(
      first, second, logits = Split <axis = 1, num_outputs = 3> ({})
      offsets = Concat <axis = 1> (first, second)
      mask = Sigmoid (logits)
      )",
                       std::exchange(offsets, "offsets"));
    mask = ", mask";
  }
  const std::string bias = op.has_bias ? fmt::format(", input{}", positions_.bias) : mask.empty() ? "" : R"(, "")";
  body += fmt::format("{} = DeformConv <{}> (input0, input{}, {}{}{})", op.negative_slope == 1 ? "Y" : "sums",
                      onnx_attributes(op.window, op.window.group, op.offset_group), positions_.weights, offsets, bias,
                      mask);
  if (op.negative_slope != 1) {
    body += op.negative_slope == 0 ? " Y = Relu (sums)"
                                   : fmt::format(" Y = LeakyRelu <alpha = {:.9e}> (sums)", op.negative_slope);
  }
  return op::parse_function(opset, fmt::format("({}) => (Y)", fmt::join(names, ", ")), body);
}

/// The batch, a group's channels and outputs, and the output's height and width. The outputs choose the tile, and the
/// numbers of tiles and channels whether blocks share one.
std::vector<Extents> ConvolutionNode::sample_extents(const std::vector<Type>& /*inputs*/) const {
  return {{3, 3, 5, 5, 7},    {4, 4, 4, 6, 8},    {1, 1, 1, 1, 1},   {1, 19, 7, 9, 15}, {1, 8, 72, 3, 5},
          {1, 2, 131, 7, 19}, {2, 8, 72, 12, 16}, {1, 64, 24, 8, 8}, {5, 16, 8, 9, 19}};
}

std::vector<Array> ConvolutionNode::sample(const std::vector<Type>& inputs, const op::Recipe& recipe,
                                           std::mt19937& random) const {
  const Type& input = inputs[0];
  const Type& weights = inputs[1];
  const Type& offsets = inputs[2];
  const int64_t groups = op.window.group;
  const int64_t batch = recipe.extent(0, input, 0, offsets, 0);
  const int64_t few = std::lcm(groups, op.offset_group) * recipe.extents[1];
  const int64_t channels =
      recipe.is_declared ? known_extent_or(input, 1, known_extent_or(weights, 1, few / groups) * groups) : few;
  const int64_t outputs = known_extent_or(recipe.is_declared ? weights : Type(), 0, recipe.extents[2] * groups);
  const Extents taps = {known_extent_or(weights, 2, 3), known_extent_or(weights, 3, 3)};
  const Span y(op.window, 0, taps[0], input, offsets, 2, recipe);
  const Span x(op.window, 1, taps[1], input, offsets, 3, recipe);
  const int64_t sites = op.offset_group * taps[0] * taps[1];
  std::vector<Array> arrays = {
      random_array(input, {batch, channels, y.texels, x.texels}, 2 * recipe.scale, random),
      random_array(input, {outputs, channels / groups, taps[0], taps[1]}, 1, random),
      random_array(input, {batch, (op.has_joined_mask ? 3 : 2) * sites, y.pixels, x.pixels}, 2.5, random)};
  if (op.has_bias) {
    arrays.push_back(random_array(input, {outputs}, recipe.scale, random));
  }
  if (op.has_mask) {
    arrays.push_back(random_array(input, {batch, sites, y.pixels, x.pixels}, 1, random));
  }
  return arrays;
}

bool ConvolutionNode::undefined_for(const std::vector<Array>& inputs) const {
  return op::has_wild_positions(inputs.at(positions_.offsets), 1);
}

std::vector<Array> ConvolutionNode::reference(const std::vector<Array>& inputs) const {
  const std::vector<Array> own = pick_operands(inputs);
  const Extents extents = output_extents(op, own);
  Convolution problem;
  op::check_status(
      op.describe(problem, op::shape_of(own[0].extents), op::shape_of(own[1].extents), op::shape_of(own[2].extents)));
  const auto [offsets, mask] = op.has_joined_mask
                                   ? separate_mask(problem, values_of(own[2]))
                                   : std::pair(values_of(own[2]), op.has_mask ? values_of(own.back()) : Values());
  return {op::array_of(extents, reference_convolution(problem, values_of(own[0]), values_of(own[1]), offsets,
                                                      op.has_bias ? values_of(own[3]) : Values(), mask))};
}

std::optional<std::string> AggregationNode::adapt(const std::vector<Type>& inputs) {
  if (channels > 0 && known_extent_or(inputs[0], 3, channels) != channels) {
    throw Error("\"group\" times \"group_channels\" is {}, but the channel-last input is {}; check the export",
                channels, model::text_of(inputs[0].extents()));
  }
  return std::nullopt;
}

/// A depthwise DeformConv with weights of 1. Its offsets are gathered into ONNX's order, and stretched by the scale.
std::optional<onnx::FunctionProto> AggregationNode::definition(int opset, const std::vector<Type>& inputs) const {
  const int64_t count = known_extent_or(inputs[0], 3, channels);
  if (opset < kFirstOpset || count == 0 || op.taps() == 0) {
    return std::nullopt;
  }
  const int64_t height = op.kernel_shape[0];
  const int64_t width = op.kernel_shape[1];
  const int64_t centre = width / 2 * height + height / 2;
  std::vector<int64_t> sites;
  std::vector<int64_t> coordinates;
  std::vector<double> shifts;
  std::vector<int> window(height * width, 1);
  window[height / 2 * width + width / 2] = op.remove_center ? 0 : 1;
  for (int64_t index = 0; index < op.window.group * height * width; ++index) {
    const int64_t place[] = {index / width % height, index % width};
    const int64_t tap = place[1] * height + place[0];
    sites.push_back(index / width / height * op.taps() +
                    (op.remove_center && tap >= centre ? std::max<int64_t>(tap - 1, 0) : tap));
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t step = op.window.dilations[axis];
      const int64_t distance = place[axis] * step - (op.kernel_shape[axis] - 1) * step / 2;
      coordinates.push_back(2 * sites.back() + 1 - axis);
      shifts.push_back(static_cast<double>(distance) * (op.offset_scale - 1.0));
    }
  }
  return op::parse_function(
      opset, "(X, offsets, mask) => (Y)",
      fmt::format(R"(
      sites = Constant <value_ints = [{}]> ()
      coordinates = Constant <value_ints = [{}]> ()
      shifts = Constant <value_floats = [{:.9e}]> ()
      scale = Constant <value_float = {:.9e}> ()
      window = Constant <value = float[{}, {}] {{{}}}> ()
      depthwise = Constant <value_ints = [{}, 1, 1, 1]> ()
      weights = Expand (window, depthwise)
      wide_input = Cast <to = 1> (X)
      wide_offsets = Cast <to = 1> (offsets)
      wide_mask = Cast <to = 1> (mask)
      own_offsets = Gather <axis = 3> (wide_offsets, coordinates)
      own_mask = Gather <axis = 3> (wide_mask, sites)
      scaled = Mul (own_offsets, scale)
      shifted = Add (scaled, shifts)
      planar_input = Transpose <perm = [0, 3, 1, 2]> (wide_input)
      planar_offsets = Transpose <perm = [0, 3, 1, 2]> (shifted)
      planar_mask = Transpose <perm = [0, 3, 1, 2]> (own_mask)
      planar = DeformConv <{}> (planar_input, weights, planar_offsets, "", planar_mask)
      wide = Transpose <perm = [0, 2, 3, 1]> (planar)
      Y = CastLike (wide, X))",
                  fmt::join(sites, ", "), fmt::join(coordinates, ", "), fmt::join(shifts, ", "), op.offset_scale,
                  height, width, fmt::join(window, ", "), count, onnx_attributes(op.window, count, op.window.group)));
}

/// The batch, a group's channels, and the output's height and width.
std::vector<Extents> AggregationNode::sample_extents(const std::vector<Type>& /*inputs*/) const {
  return {{3, 3, 5, 7}, {4, 8, 6, 8}, {1, 1, 1, 1}, {2, 16, 11, 13}};
}

std::vector<Array> AggregationNode::sample(const std::vector<Type>& inputs, const op::Recipe& recipe,
                                           std::mt19937& random) const {
  const Type& input = inputs[0];
  const int64_t groups = op.window.group;
  const int64_t batch = recipe.extent(0, input, 0, inputs[1], 0);
  const int64_t few = recipe.extents[1] * groups;
  const int64_t count = recipe.is_declared ? known_extent_or(input, 3, channels > 0 ? channels : few) : few;
  const Span y(op.window, 0, op.kernel_shape[0], input, inputs[1], 1, recipe);
  const Span x(op.window, 1, op.kernel_shape[1], input, inputs[1], 2, recipe);
  return {random_array(input, {batch, y.texels, x.texels, count}, 2 * recipe.scale, random),
          random_array(input, {batch, y.pixels, x.pixels, 2 * groups * op.taps()}, 2.5, random),
          random_array(input, {batch, y.pixels, x.pixels, groups * op.taps()}, 1, random)};
}

bool AggregationNode::undefined_for(const std::vector<Array>& inputs) const {
  return op::has_wild_positions(inputs.at(1), op.offset_scale);
}

std::vector<Array> AggregationNode::reference(const std::vector<Array>& inputs) const {
  const Extents extents = output_extents(op, inputs);
  Aggregation problem;
  op::check_status(op.describe(problem, op::shape_of(inputs[0].extents), op::shape_of(inputs[1].extents)));
  return {op::array_of(
      extents, reference_aggregation(problem, values_of(inputs[0]), values_of(inputs[1]), values_of(inputs[2])))};
}

}  // namespace plugsmith::deform_conv

#include "grid_sample/tool/nodes.h"

#include "base/error.h"
#include "grid_sample/tool/reference.h"
#include "operator/tuned_support.h"

namespace plugsmith::grid_sample {
namespace {

using model::Array;
using model::Extents;
using model::Type;
using op::array_of;
using op::random_array;
using op::values_of;
using Proto = onnx::TensorProto;

onnx::FunctionProto parse_function(int opset, const std::string& body) {
  return op::parse_function(opset, "(X, grid) => (Y)", body);
}

std::string sampling_attributes(const Options& options, int opset) {
  constexpr std::array kModes = {"linear", "nearest", "cubic"};
  constexpr std::array kPaddings = {"zeros", "border", "reflection"};
  return fmt::format(R"(mode = "{}{}", padding_mode = "{}", align_corners = {:d})",
                     opset < 20 && options.mode != Mode::kNearest ? "bi" : "",
                     kModes.at(static_cast<int>(options.mode)), kPaddings.at(static_cast<int>(options.padding)),
                     options.align_corners);
}

/// A 4-D node is assumed where nothing tells.
int rank_of(const std::vector<Type>& inputs) { return inputs[0].rank().value_or(inputs[1].rank().value_or(4)); }

}  // namespace

std::vector<std::string> GridSampleNode::variants(const op::Boundary& boundary) const {
  std::vector<std::string> names = Tuned::variants(boundary);
  names.emplace_back(std::array{"Linear", "Nearest", "Cubic"}.at(static_cast<size_t>(op.options.mode)));
  const std::optional<int> rank = boundary.inputs.at(0).declared().rank();
  if (rank != 5) {
    names.emplace_back("Images");
  }
  if (rank != 4) {
    names.emplace_back("Volumes");
  }
  return names;
}

/// The compiler writes the direct kernel and the channel-last one, but none that copies the input first.
bool GridSampleNode::is_matched_by_compiler(const model::Site& site, bool is_channel_last) const {
  const Extents input = site.input(0).type.extents();
  const bool has_few_channels = input.size() > 1 && input[1] > 0 && input[1] < kFewestChannelsToStage;
  return model::is_standard(*site.node, "GridSample") && op.options.mode == Mode::kLinear &&
         (input.size() == 4 || site.opset >= 20) && (has_few_channels || is_channel_last);
}

std::optional<std::string> GridSampleNode::adapt(const std::vector<Type>& inputs) {
  op.fp32_grid = inputs[1].element() == Proto::FLOAT;
  const int rank = rank_of(inputs);
  if (rank == 4 || rank == 5) {
    return std::nullopt;
  }
  return fmt::format("the tuned kernel takes 4-D and 5-D inputs, but this one is {}-D; reshape it in the model", rank);
}

std::optional<onnx::FunctionProto> GridSampleNode::definition(int opset, const std::vector<Type>& inputs) const {
  const int rank = rank_of(inputs);
  if (opset < (rank == 4 ? 16 : 20)) {
    return std::nullopt;
  }
  const std::string attributes = sampling_attributes(op.options, opset);
  const bool channel_last = op.options.grid_layout == GridLayout::kChannelLast;
  if (channel_last && op.options.grid_range == 1) {
    return parse_function(opset, fmt::format("Y = GridSample <{}> (X, grid)", attributes));
  }
  const char* order =
      channel_last ? (rank == 4 ? "0, 1, 2, 3" : "0, 1, 2, 3, 4") : (rank == 4 ? "0, 2, 3, 1" : "0, 2, 3, 4, 1");
  return parse_function(opset, fmt::format(R"(
      wide = Cast <to = 1> (grid)
      moved = Transpose <perm = [{}]> (wide)
      range = Constant <value_float = {:.9e}> ()
      scaled = Div (moved, range)
      Y = GridSample <{}> (X, scaled))",
                                           order, op.options.grid_range, attributes));
}

/// The batch, the channels, the input's spatial extents, and the output's.
std::vector<Extents> GridSampleNode::sample_extents(const std::vector<Type>& inputs) const {
  if (rank_of(inputs) == 5) {
    return {{3, 7, 3, 3, 5, 3, 3, 3},  {4, 8, 4, 4, 6, 4, 4, 4},
            {1, 1, 1, 1, 1, 1, 1, 1},  {2, 1, 3, 4, 5, 5, 6, 7},  // Direct, with one channel
            {2, 5, 7, 9, 11, 3, 7, 9},                            // Direct
            {2, 37, 5, 6, 7, 3, 7, 7}};                           // Repacked, in several groups
  }
  return {{3, 7, 9, 11, 5, 7},      {4, 8, 10, 12, 6, 8},
          {1, 1, 1, 1, 1, 1},       {2, 1, 9, 11, 13, 17},  // Direct, with one channel
          {3, 6, 23, 21, 9, 11},                            // Direct
          {1, 401, 5, 7, 2, 3},                             // Direct, in several steps
          {2, 13, 18, 22, 30, 38},                          // Staged, in pairs, with groups that blocks share
          {1, 3, 121, 123, 61, 63},                         // Staged, in small groups
          {1, 6, 171, 172, 85, 87}};                        // Repacked: it does not fit in shared memory.
}

std::vector<Array> GridSampleNode::sample(const std::vector<Type>& inputs, const op::Recipe& recipe,
                                          std::mt19937& random) const {
  const int spatial = rank_of(inputs) - 2;
  const bool channel_last = op.options.grid_layout == GridLayout::kChannelLast;
  const int64_t batch = recipe.extent(0, inputs[0], 0, inputs[1], 0);
  Extents data = {batch, recipe.extent(1, inputs[0], 1)};
  Extents grid = {batch};
  for (int axis = 0; axis < spatial; ++axis) {
    data.push_back(recipe.extent(2 + axis, inputs[0], 2 + axis));
    grid.push_back(recipe.extent(2 + spatial + axis, inputs[1], (channel_last ? 1 : 2) + axis));
  }
  grid.insert(channel_last ? grid.end() : grid.begin() + 1, spatial);
  return {random_array(inputs[0], data, 2 * recipe.scale, random),
          random_array(inputs[1], grid, 1.25 * op.options.grid_range, random)};
}

bool GridSampleNode::undefined_for(const std::vector<Array>& inputs) const {
  const int64_t longest = *std::max_element(inputs[0].extents.begin() + 2, inputs[0].extents.end());
  return op::has_wild_positions(inputs[1], static_cast<double>(longest) / op.options.grid_range);
}

std::vector<Array> GridSampleNode::reference(const std::vector<Array>& inputs) const {
  const Extents& data = inputs[0].extents;
  Extents output = inputs[1].extents;
  output.erase(op.options.grid_layout == GridLayout::kChannelLast ? output.end() - 1 : output.begin() + 1);
  output.insert(output.begin() + 1, data[1]);

  Problem problem{op.options, inputs[0].rank() - 2, data[0], data[1]};
  std::copy(data.rbegin(), data.rend() - 2, problem.input_extents);
  std::copy(output.rbegin(), output.rend() - 2, problem.output_extents);
  return {array_of(output, reference_grid_sample(problem, values_of(inputs[0]), values_of(inputs[1])))};
}

std::optional<std::string> DenseWarpNode::adapt(const std::vector<Type>& inputs) {
  op.fp32_grid = inputs[1].element() == Proto::FLOAT;
  return std::nullopt;
}

std::string DenseWarpNode::guess() const {
  return "its vendor publishes no definition, so it is taken to be TensorFlow's dense_image_warp";
}

std::optional<onnx::FunctionProto> DenseWarpNode::definition(int opset, const std::vector<Type>& /*inputs*/) const {
  if (opset < 16) {
    return std::nullopt;
  }
  // Positions are found in float, as the kernel finds them, and made relative in double, which loses nothing.
  return parse_function(opset, fmt::format(R"(
      zero = Constant <value = int64 {{0}}> ()
      one = Constant <value = int64 {{1}}> ()
      second = Constant <value = int64[1] {{1}}> ()
      last = Constant <value = int64[1] {{-1}}> ()
      swap = Constant <value = int64[2] {{1, 0}}> ()
      two = Constant <value = double {{2}}> ()
      unit = Constant <value = double {{1}}> ()
      size = Shape <start = 1, end = 3> (X)
      height = Gather (size, zero)
      width = Gather (size, one)
      rows = Range (zero, height, one)
      columns = Range (zero, width, one)
      row_vector = Unsqueeze (rows, second)
      y = Expand (row_vector, size)
      x = Expand (columns, size)
      y_column = Unsqueeze (y, last)
      x_column = Unsqueeze (x, last)
      pixels = Concat <axis = -1> (y_column, x_column)
      origins = Cast <to = 1> (pixels)
      flow = Cast <to = 1> (grid)
      positions = Sub (origins, flow)
      wide = Cast <to = 11> (positions)
      extents = Cast <to = 11> (size)
      doubled = Mul (wide, two)
      centred = Add (doubled, unit)
      fraction = Div (centred, extents)
      relative = Sub (fraction, unit)
      x_first = Gather <axis = 3> (relative, swap)
      planar = Transpose <perm = [0, 3, 1, 2]> (X)
      image = Cast <to = 11> (planar)
      sampled = GridSample <{}> (image, x_first)
      interleaved = Transpose <perm = [0, 2, 3, 1]> (sampled)
      Y = CastLike (interleaved, X))",
                                           sampling_attributes({Mode::kLinear, Padding::kBorder}, opset)));
}

/// The image's.
std::vector<Extents> DenseWarpNode::sample_extents(const std::vector<Type>& /*inputs*/) const {
  return {{3, 9, 11, 7}, {4, 10, 12, 8}, {1, 1, 1, 1}, {1, 37, 41, 3}, {2, 19, 21, 16}};
}

std::vector<Array> DenseWarpNode::sample(const std::vector<Type>& inputs, const op::Recipe& recipe,
                                         std::mt19937& random) const {
  const auto shared = [&](int axis) { return recipe.extent(axis, inputs[0], axis, inputs[1], axis); };
  const Extents image = {shared(0), shared(1), shared(2), recipe.extent(3, inputs[0], 3)};
  return {random_array(inputs[0], image, 2 * recipe.scale, random),
          random_array(inputs[1], {image[0], image[1], image[2], 2}, 5, random)};
}

bool DenseWarpNode::undefined_for(const std::vector<Array>& inputs) const {
  return op::has_wild_positions(inputs[1], 1);
}

std::vector<Array> DenseWarpNode::reference(const std::vector<Array>& inputs) const {
  const Extents& image = inputs[0].extents;
  const Problem problem{{}, 2, image[0], image[3], {image[2], image[1], 1}, {image[2], image[1], 1}};
  return {array_of(image, reference_warp(problem, values_of(inputs[0]), values_of(inputs[1])))};
}

}  // namespace plugsmith::grid_sample

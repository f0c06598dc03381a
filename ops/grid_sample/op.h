// The two plugins of this folder: their attributes, types and shapes. docs/operators.md describes them for users.
#pragma once

#include <cmath>
#include <vector>

#include "grid_sample/problem.h"
#include "grid_sample/variants.h"
#include "plugsmith/tensorrt/combinations.h"

namespace plugsmith::grid_sample {

/// Data of any floating-point type, with coordinates of any, or of float32 alone.
inline std::vector<Signature> float_signatures(bool fp32_grid) {
  std::vector<Signature> signatures;
  for (const DataType data : compiled_types()) {
    for (const DataType grid : float_types(fp32_grid)) {
      signatures.push_back({{data, grid}, {data}});
    }
  }
  return signatures;
}

/// The part of a Problem that does not depend on layouts.
inline Problem problem_of(const Call& call, const Options& options) {
  Problem problem;
  problem.options = options;
  problem.batch = call.inputs[0].extent(0);
  problem.grid_type = call.inputs[1].type;
  problem.input = call.inputs[0].data;
  problem.grid = call.inputs[1].data;
  problem.output = call.outputs[0].data;
  problem.stream = call.stream;
  return problem;
}

/// ONNX's GridSample: input [N,C,(D,)H,W] and grid [N,(Do,)Ho,Wo,2|3] give [N,C,(Do,)Ho,Wo].
struct GridSample : Operator {
  static constexpr const char* kName = "PlugsmithGridSample";
  static constexpr int64_t kLargestExtent = 1 << 24;  ///< Beyond it, float cannot tell neighbouring texels apart.

  Options options;
  bool fp32_grid = false;  ///< Keeps a weakly typed network from lowering the grid's precision along with the data's.

  std::vector<Attribute> attributes() {
    return {{"mode", Choice(&options.mode, {"linear", "nearest", "cubic"})},
            {"padding_mode", Choice(&options.padding, {"zeros", "border", "reflection"})},
            {"align_corners", &options.align_corners},
            {"grid_layout", Choice(&options.grid_layout, {"channel_last", "channel_first"})},
            {"grid_range", &options.grid_range},
            {"fp32_grid", &fp32_grid},
            {"kernel", Choice(&options.kernel, {"auto", "direct", "staged", "repacked"})}};
  }

  Status validate() const {
    if (options.grid_range > 0 && std::isfinite(options.grid_range)) {
      return {};
    }
    return Status::error("attribute \"grid_range\" must be positive, but is ", options.grid_range);
  }

  std::vector<Signature> signatures() const { return float_signatures(fp32_grid); }

  std::vector<Signature> optional_signatures() const {
    std::vector<Signature> all;
    for (const Signature& signature : signatures()) {
      all.insert(all.end(), {tensorrt::with_channels_last(signature, 4), tensorrt::with_channels_last(signature, 5)});
    }
    return kHasChannelLast ? all : std::vector<Signature>();
  }

  Status shapes(Shapes& shapes) const {
    const Shape& input = shapes.inputs[0];
    const Shape& grid = shapes.inputs[1];
    const int spatial = input.rank() - 2;
    if ((spatial != 2 && spatial != 3) || grid.rank() != input.rank()) {
      return Status::error("the input and the grid must both be 4-D or both 5-D, but are ", input.text(), " and ",
                           grid.text());
    }
    if (!is_compiled(spatial, options.mode)) {
      return missing_variant("rank or mode");
    }
    const bool channel_last = options.grid_layout == GridLayout::kChannelLast;
    if (differ(grid[channel_last ? spatial + 1 : 1], spatial)) {
      return Status::error("the grid's ", channel_last ? "last" : "second", " extent must be ", spatial, " for a ",
                           input.rank(), "-D input, but the grid is ", grid.text());
    }
    if (differ(input[0], grid[0])) {
      return Status::error("the input and the grid must have the same batch size, but are ", input.text(), " and ",
                           grid.text());
    }
    Shape& output = shapes.outputs[0] = {input[0], input[1]};
    for (int axis = 0; axis < spatial; ++axis) {
      output.push_back(grid[axis + (channel_last ? 1 : 2)]);
    }
    if (const Dim texels = input.volume(2); texels.known() && texels.value() == 0 && differ(output.volume(0), 0)) {
      return Status::error("the input must have a texel to sample, but is ", input.text());
    }
    return {};
  }

  /// Room for the repacked kernels at every shape, up to these, at which they may be chosen.
  void workspace(const Shapes& shapes, WorkspacePlan& plan) const {
    const Shape& input = shapes.inputs[0];
    const Dim packets = ceil_div(input[1] * static_cast<int64_t>(size_of(shapes.types[0])), kPacketBytes);
    Dim records = options.kernel == Kernel::kRepacked ? input.volume(2) + kSpareRecords : 0;
    if (options.kernel == Kernel::kAuto && options.mode != Mode::kNearest) {
      const Dim enough_channels = min(floor_div(input[1], kFewestChannelsToRepack), 1);
      const Dim texels = min(input.volume(2), shapes.outputs[0].volume(2) * kMostTexelsPerPixelToCopy);
      records = enough_channels * (texels + kSpareRecords);
    }
    plan.add<char>(input[0] * records * packets * kPacketBytes);
  }

  Status enqueue(const Call& call) const {
    const Input& input = call.inputs[0];
    Problem problem = problem_of(call, options);
    problem.rank = input.rank() - 2;
    problem.channels = input.extent(1);
    problem.is_channel_last = input.format != Format::kLinear;
    if (problem.is_channel_last) {  // The padding is zeros, and so are its samples.
      problem.channels = tensorrt::padded_channels(problem.channels, input.format);
    }
    if (problem.is_channel_last && problem.channels * size_of(input.type) % kPacketBytes != 0) {
      return Status::misfit("a channel-last float32 input must have a multiple of 4 channels, but is ",
                            input.shape.text());
    }
    for (int axis = 0; axis < problem.rank; ++axis) {
      const int64_t extent = problem.input_extents[axis] = input.extent(input.rank() - 1 - axis);
      problem.output_extents[axis] = call.outputs[0].extent(input.rank() - 1 - axis);
      if ((extent == 0 || extent > kLargestExtent) && call.outputs[0].size() > 0) {
        return Status::error("the input's spatial extents must be from 1 to 2^24, but it is ", input.shape.text());
      }
    }
    problem.workspace = call.buffer<char>(0);
    problem.workspace_bytes = problem.workspace != nullptr ? call.plan.capacity(0) : 0;
    return with_compiled_type(input.type, [&](auto element) { return run<decltype(element)>(problem); });
  }
};

/// TensorFlow's dense_image_warp: image [N,H,W,C] is sampled bilinearly at (y, x) - flow [N,H,W,2], within its border.
struct DenseWarp : Operator {
  static constexpr const char* kName = "PlugsmithDenseWarp";

  bool fp32_grid = false;

  std::vector<Attribute> attributes() { return {{"fp32_grid", &fp32_grid}}; }
  std::vector<Signature> signatures() const { return float_signatures(fp32_grid); }

  Status shapes(Shapes& shapes) const {
    const Shape& image = shapes.inputs[0];
    const Shape& flow = shapes.inputs[1];
    if (image.rank() != 4 || flow.rank() != 4 || differ(image[0], flow[0]) || differ(image[1], flow[1]) ||
        differ(image[2], flow[2]) || differ(flow[3], 2)) {
      return Status::error("the image must be [N,H,W,C] and the flow [N,H,W,2], but they are ", image.text(), " and ",
                           flow.text());
    }
    shapes.outputs[0] = image;
    return {};
  }

  Status enqueue(const Call& call) const {
    const Input& image = call.inputs[0];
    Problem problem = problem_of(call, {Mode::kLinear, Padding::kBorder});
    problem.channels = image.extent(3);
    problem.input_extents[0] = problem.output_extents[0] = image.extent(2);
    problem.input_extents[1] = problem.output_extents[1] = image.extent(1);
    return with_compiled_type(image.type, [&](auto element) { return run_warp<decltype(element)>(problem); });
  }
};

}  // namespace plugsmith::grid_sample

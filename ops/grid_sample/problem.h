// One grid-sample call, as the kernels see it.
#pragma once

#include <cstdint>

#include "plugsmith/scalar.h"
#include "plugsmith/status.h"
#include "plugsmith/stream.h"

namespace plugsmith::grid_sample {

enum class Mode : int32_t { kLinear, kNearest, kCubic };
enum class Padding : int32_t { kZeros, kBorder, kReflection };

/// Whether a pixel's coordinates are the grid's last axis, or its second: [N,Ho,Wo,2] or [N,2,Ho,Wo].
enum class GridLayout : int32_t { kChannelLast, kChannelFirst };

/// The kernels, each in the header of its name. One that cannot take a problem leaves it to kDirect.
enum class Kernel : int32_t { kAuto, kDirect, kStaged, kRepacked };

struct Options {
  Mode mode = Mode::kLinear;
  Padding padding = Padding::kZeros;
  bool align_corners = false;
  GridLayout grid_layout = GridLayout::kChannelLast;
  float grid_range = 1;  ///< The input spans [-grid_range, grid_range].
  Kernel kernel = Kernel::kAuto;
};

/// A texel is a position in the input, and a pixel one in the output, in two dimensions or three.
struct Problem {
  Options options;
  int rank = 2;  ///< The number of spatial axes: 2 or 3.
  int64_t batch = 0;
  int64_t channels = 0;
  int64_t input_extents[3] = {1, 1, 1};  ///< x, y, z: the order of a grid's coordinates.
  int64_t output_extents[3] = {1, 1, 1};
  DataType grid_type = DataType::kFloat32;
  bool is_channel_last = false;  ///< Whether the input and the output are. They then have whole packets.

  const void* input = nullptr;
  const void* grid = nullptr;
  void* output = nullptr;
  void* workspace = nullptr;
  int64_t workspace_bytes = 0;
  Stream stream = nullptr;

  int64_t texels() const { return input_extents[0] * input_extents[1] * input_extents[2]; }
  int64_t pixels() const { return output_extents[0] * output_extents[1] * output_extents[2]; }
};

/// The repacked kernels move channels in packets of this size.
constexpr int kPacketBytes = 16;
/// The records after each group's: one of zeros, and the rest to keep groups on cache lines.
constexpr int kSpareRecords = 8;

/// With fewer channels, or with more texels per pixel, copying the input costs more than it saves.
constexpr int kFewestChannelsToStage = 3;
constexpr int kFewestChannelsToRepack = 6;
constexpr int kMostTexelsPerPixelToCopy = 4;

// These are defined in dispatch.cuh and warp.cuh, and compiled for one type per source file to build in parallel.

template <class T>
Status run(const Problem& problem);

/// The input and output are [N,H,W,C], and the grid is a flow [N,H,W,2]: see DenseWarp in op.h.
template <class T>
Status run_warp(const Problem& problem);

}  // namespace plugsmith::grid_sample

// What the kernels of this folder are asked to do, without CUDA's types.
#pragma once

#include <cstdint>

#include "plugsmith/device/untyped.h"
#include "plugsmith/status.h"
#include "plugsmith/stream.h"

namespace plugsmith::bev {

constexpr int kPacketBytes = 16;  ///< What a thread moves at once
constexpr int64_t kMostItems = INT32_MAX;

/// Each interval of points is summed into the output's row that its first point names. The other rows are zero.
struct Pooling {
  /// With `has_ranks`, point p is depth[depth_ranks[p]] * features[feature_ranks[p]], and its cell is places[p].
  /// Without, it is features[p], and places[p] is (y, x, z, batch) in `grid`.
  bool has_ranks = false;
  int64_t grid[4] = {1, 1, 1, 1};  ///< The output's extents: batch, z, y, x

  int64_t points = 0;
  int64_t intervals = 0;
  int64_t depths = 0;
  int64_t rows = 0;
  int64_t channels = 0;

  const void* depth = nullptr;
  const void* features = nullptr;
  Untyped depth_ranks;
  Untyped feature_ranks;
  Untyped places;
  Untyped starts;
  Untyped lengths;
  void* output = nullptr;
  void* padded = nullptr;  ///< With `has_ranks`: room for the features, in rows of whole packets
  Stream stream = nullptr;

  PLUGSMITH_HOST_DEVICE int64_t cells() const { return grid[0] * grid[1] * grid[2] * grid[3]; }
};

/// Features [batch, pillars, channels] go to output [batch, channels, height, width].
struct Scattering {
  int64_t batch = 0;
  int64_t pillars = 0;
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;

  const void* features = nullptr;
  Untyped coordinates;  ///< [batch, pillars, 4], ending in y and x
  Untyped counts;       ///< [batch]
  void* output = nullptr;
  int32_t* owners = nullptr;  ///< Room for [batch, height, width]
  Stream stream = nullptr;
};

Status pool(const Pooling& problem, DataType type);
Status scatter(const Scattering& problem, DataType type);

}  // namespace plugsmith::bev

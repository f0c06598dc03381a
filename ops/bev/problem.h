// What the kernels of this folder are asked to do, without CUDA's types.
#pragma once

#include <cstdint>

#include "plugsmith/scalar.h"
#include "plugsmith/status.h"
#include "plugsmith/stream.h"

namespace plugsmith::bev {

constexpr int kPacketBytes = 16;  ///< What a thread moves at once
constexpr int64_t kMostItems = INT32_MAX;

/// A tensor of int32 or int64. Indices are a small share of the traffic, so kernels are not compiled for each.
struct Indices {
  const void* data = nullptr;
  bool is_wide = false;

  PLUGSMITH_HOST_DEVICE const int32_t* words(int64_t at) const {
    return static_cast<const int32_t*>(data) + (is_wide ? 2 * at : at);
  }

  PLUGSMITH_HOST_DEVICE int64_t operator[](int64_t at) const {
    const int32_t low = words(at)[0];
    const int32_t high = is_wide ? words(at)[1] : low >> 31;  // Two loads of different sizes would need a branch.
    return static_cast<int64_t>(uint64_t{static_cast<uint32_t>(high)} << 32 | static_cast<uint32_t>(low));
  }
};

PLUGSMITH_HOST_DEVICE bool is_below(int64_t index, int64_t count) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(count);
}

/// Each interval of points is summed into the output's row that its first point names. The other rows are zero.
struct Pooling {
  /// With `has_ranks`, point p is depth[depth_ranks[p]] * features[feature_ranks[p]], and its cell is places[p].
  /// Without, it is features[p], and places[p] is (y, x, z, batch) in `grid`.
  bool has_ranks = false;
  int64_t grid[4] = {1, 1, 1, 1};  ///< Batch, z, y, x

  int64_t points = 0;
  int64_t intervals = 0;
  int64_t depths = 0;
  int64_t rows = 0;
  int64_t channels = 0;

  const void* depth = nullptr;
  const void* features = nullptr;
  Indices depth_ranks;
  Indices feature_ranks;
  Indices places;
  Indices starts;
  Indices lengths;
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
  Indices coordinates;  ///< [batch, pillars, 4], ending in y and x
  Indices counts;       ///< [batch]
  void* output = nullptr;
  int32_t* owners = nullptr;  ///< Room for [batch, height, width]
  Stream stream = nullptr;
};

Status pool(const Pooling& problem, DataType type);
Status scatter(const Scattering& problem, DataType type);

}  // namespace plugsmith::bev

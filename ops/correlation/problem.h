// One call of each correlation, as its kernel sees it.
#pragma once

#include <cstdint>

#include "plugsmith/device/untyped.h"
#include "plugsmith/operator.h"

namespace plugsmith::correlation {

struct VolumeProblem {
  int64_t groups = 0;    ///< Of the whole batch
  int32_t channels = 0;  ///< Of one group
  int32_t height = 0;
  int32_t width = 0;
  int32_t disparities = 0;
  bool normalizes = false;
  float scale = 1;

  const void* left = nullptr;  ///< [groups, channels, height, width], as is the right
  const void* right = nullptr;
  void* output = nullptr;  ///< [groups, disparities, height, width]
};

/// The texels along each side of a window, at most. A block has the dot products of 16 windows in shared memory.
constexpr int kLargestSide = 26;

struct LocalProblem {
  int64_t batch = 0;
  int32_t height = 0;
  int32_t width = 0;
  int32_t channels = 0;
  int32_t levels = 0;
  int32_t radius = 0;
  int32_t dilation = 0;
  bool has_x_innermost = false;  ///< Among a window's samples

  const void* first = nullptr;   ///< [batch, height, width, channels]
  const void* second = nullptr;  ///< For each image, each level as [height >> level, width >> level, channels]
  Untyped centres = {};          ///< [batch, 2, height, width], with x first
  void* output = nullptr;        ///< [batch, levels, samples, height, width]

  PLUGSMITH_HOST_DEVICE int side() const { return 2 * radius * dilation + 2; }

  /// Those of an image's levels before this one.
  PLUGSMITH_HOST_DEVICE int64_t texels_before(int level) const {
    int64_t texels = 0;
    for (int earlier = 0; earlier < level; ++earlier) {
      texels += int64_t{height >> earlier} * (width >> earlier);
    }
    return texels;
  }
};

Status build_volume(const VolumeProblem& problem, DataType type, Stream stream);

/// For float16 and bfloat16.
Status correlate_locally(const LocalProblem& problem, DataType type, Stream stream);

}  // namespace plugsmith::correlation

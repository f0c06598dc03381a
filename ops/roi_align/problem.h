// One RoIAlign call, as the kernels see it.
#pragma once

#include <cstdint>

#include "plugsmith/device/untyped.h"
#include "plugsmith/status.h"
#include "plugsmith/stream.h"

namespace plugsmith::roi_align {

/// How a bin's samples are combined. ONNX's "max" is kMaxCorner: the greatest weighted corner of any sample.
enum class Pooling : int32_t { kAverage, kMax, kMaxCorner };

/// A row of the boxes: (x1, y1, x2, y2) with its image in another input; (image, x1, y1, x2, y2); or
/// (image, centre x, centre y, width, height, radians).
enum class Boxes : int32_t { kCorners, kImageAndCorners, kImageAndRotated };

/// What becomes of a side that is shorter than a texel, or negative.
enum class LeastSide : int32_t { kAny, kZero, kOne };

constexpr int kMostLevels = 10;
constexpr int kMostSamples = 1024;  ///< The most samples on one axis of a bin, so that no box can hold the GPU for long

PLUGSMITH_HOST_DEVICE constexpr int columns_of(Boxes boxes) { return 4 + static_cast<int>(boxes); }

struct Options {
  int32_t output_height = 1;
  int32_t output_width = 1;
  int32_t sampling_ratio = 0;  ///< Samples on each axis of a bin. If not positive, one for each texel.
  Pooling pooling = Pooling::kAverage;
  Boxes boxes = Boxes::kCorners;
  LeastSide least_side = LeastSide::kAny;
  bool aligned = true;  ///< Texel i is centred on i + 0.5, and not on i.
  bool clockwise = false;
  float finest_scale = 56;  ///< Boxes whose area's root is less than twice this read the first level.
  float box_scale = 0;      ///< If positive, boxes grow by this factor, once their level is chosen.
};

struct Level {
  const void* data = nullptr;
  int32_t height = 0;
  int32_t width = 0;
  float scale = 1;  ///< Texels for each unit of the boxes
};

struct Problem {
  Options options;
  DataType type = DataType::kFloat32;
  int64_t batch = 0;
  int64_t channels = 0;
  int64_t box_count = 0;
  int level_count = 1;
  Level levels[kMostLevels];
  Untyped boxes;
  Untyped images;  ///< Each box's image, for Boxes::kCorners
  void* output = nullptr;
  void* workspace = nullptr;
  Stream stream = nullptr;
};

constexpr int kWorkspaceBytesPerBox = 80;

Status run(const Problem& problem);

}  // namespace plugsmith::roi_align

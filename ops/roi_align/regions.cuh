// The first kernel: it turns each box of any spelling into a Region, and sorts those by place.
//
// Boxes overlap, so each texel is read many times. The pooling kernels give a multiprocessor a few channels and a run
// of neighbouring regions, which keeps those reads in its L1 cache, with no copy of the features in another layout.
#pragma once

#include "plugsmith/device/atomic.h"
#include "plugsmith/device/memory.h"
#include "plugsmith/device/warp.h"
#include "plugsmith/kernels/chain.h"
#include "roi_align/problem.h"

namespace plugsmith::roi_align {

/// One axis of a region, in texels.
struct Axis {
  float start;
  float bin;
  float reciprocal;  ///< 1 / `samples`
  int32_t samples;   ///< The samples in each bin
  int32_t extent;    ///< The features' extent

  /// Where a bin starts. Each step is rounded as on a CPU: far from the origin, one more or less changes the result in
  /// its fifth digit.
  PLUGSMITH_DEVICE float start_of(int index) const { return start + rounded_product(static_cast<float>(index), bin); }

  /// A sample's distance from its bin's start. One correction makes a product with the reciprocal the rounded quotient
  /// (Markstein, 1990).
  PLUGSMITH_DEVICE float offset_of(int sample) const {
    const float dividend = rounded_product(static_cast<float>(sample) + 0.5F, bin);
    const float guess = rounded_product(dividend, reciprocal);
    return fmaf(fmaf(-guess, static_cast<float>(samples), dividend), reciprocal, guess);
  }

  /// A sample that is farther outside, or NaN, is zero. A nearer one moves to the border.
  PLUGSMITH_DEVICE bool reaches(float place) const { return place >= -1 && place <= static_cast<float>(extent); }
  PLUGSMITH_DEVICE float clamp(float place) const { return fminf(fmaxf(place, 0), static_cast<float>(extent - 1)); }
};

/// One with no samples gives zeros, and reads nothing.
struct alignas(16) Region {
  const void* image;  ///< The first channel of the box's image
  Axis y;
  Axis x;
  int32_t box;
  float centre_y;  ///< A rotated box's axes start from its centre, and turn around it.
  float centre_x;
  float cosine;
  float sine;

  PLUGSMITH_DEVICE uint32_t texels() const { return static_cast<uint32_t>(y.extent) * x.extent; }
};
static_assert(sizeof(Region) == kWorkspaceBytesPerBox);

/// The regions are sorted in batches of this many, by image, level, band of rows, and column.
constexpr int kSortThreads = 1024;
constexpr int kBands = 8;
constexpr int kColumns = 64;
constexpr size_t kSortSharedBytes = (kSortThreads + kWarpSize) * sizeof(uint32_t);

/// A box on one axis: its two edges, or if it is rotated, its centre and its size.
struct Span {
  float first;
  float second;
};

/// The feature pyramid's rule: each doubling of the area's root is one level.
PLUGSMITH_DEVICE int level_of(const Problem& problem, float area) {
  const float relative = sqrtf(area) / problem.options.finest_scale + 1e-6F;
  int level = 0;
  while (level + 1 < problem.level_count && relative >= static_cast<float>(2 << level)) {
    ++level;
  }
  return level;
}

PLUGSMITH_DEVICE Axis axis_of(const Options& options, Span span, float scale, int bins, int extent, float& centre) {
  const bool rotated = options.boxes == Boxes::kImageAndRotated;
  if (options.box_scale > 0 && rotated) {
    span.second *= options.box_scale;
  } else if (options.box_scale > 0) {  // These corners count as whole pixels, both inside the box.
    const float middle = (span.first + span.second) / 2;
    const float reach = fmaf(span.second - span.first + 1, options.box_scale / 2, -0.5F);
    span = {middle - reach, middle + reach};
  }
  const float shift = options.aligned ? 0.5F : 0;
  const float first = rounded_product(span.first, scale) - shift;
  float side = rotated ? rounded_product(span.second, scale) : rounded_product(span.second, scale) - shift - first;
  if (options.least_side != LeastSide::kAny) {
    side = greater(side, options.least_side == LeastSide::kOne ? 1.0F : 0.0F);
  }
  centre = rotated ? first : first + side / 2;
  const float bin = side / static_cast<float>(bins);
  const int samples =
      options.sampling_ratio > 0 ? options.sampling_ratio : static_cast<int>(fminf(fmaxf(ceilf(bin), 0), kMostSamples));
  return {rotated ? -side / 2 : first, bin, 1 / static_cast<float>(greater(samples, 1)), samples, extent};
}

/// A box's image, or -1 if the batch has no such image.
PLUGSMITH_DEVICE int64_t image_of(const Problem& problem, int64_t box) {
  if (problem.options.boxes == Boxes::kCorners) {
    const int64_t image = problem.images.integer(box);
    return image >= 0 && image < problem.batch ? image : -1;
  }
  const float image = problem.boxes.real(box * columns_of(problem.options.boxes));
  return image > -1 && image < 0x1p62F && static_cast<int64_t>(image) < problem.batch ? static_cast<int64_t>(image)
                                                                                      : -1;
}

/// A row of the boxes, and the features that it reads.
struct Box {
  Span x;
  Span y;
  float angle;
  int64_t image;
  int level_index;
  Level level;
};

PLUGSMITH_DEVICE Box box_of(const Problem& problem, int32_t number) {
  const Options& options = problem.options;
  const bool rotated = options.boxes == Boxes::kImageAndRotated;
  const int64_t row = int64_t{number} * columns_of(options.boxes) + (options.boxes == Boxes::kCorners ? 0 : 1);
  float values[5];
  problem.boxes.read(values, [&](int column) { return row + lesser(column, rotated ? 4 : 3); });
  const int64_t image = image_of(problem, number);
  const Span x{values[0], values[2]};
  const Span y{values[1], values[3]};
  const int index = level_of(problem, rotated ? x.second * y.second : (x.second - x.first) * (y.second - y.first));
  Level level = problem.levels[0];
  if (index > 0) {
    PLUGSMITH_UNROLL
    for (int other = 1; other < kMostLevels; ++other) {  // An index would copy the arguments to local memory.
      level = other == index ? problem.levels[other] : level;
    }
  }
  return {x, y, values[4], image, index, level};
}

/// Bands run left and right in turn, so that the end of one is beside the start of the next.
PLUGSMITH_DEVICE uint32_t cell_of(const Problem& problem, const Box& box) {
  const auto part = [&](Span span, int extent, int parts) {
    const float centre = problem.options.boxes == Boxes::kImageAndRotated ? span.first : (span.first + span.second) / 2;
    const float share = centre * box.level.scale * fast_reciprocal(static_cast<float>(extent));
    return static_cast<uint32_t>(fminf(fmaxf(share * parts, 0), parts - 1));
  };
  const uint32_t band = part(box.y, box.level.height, kBands);
  const uint32_t column = part(box.x, box.level.width, kColumns);
  const uint32_t plane = static_cast<uint32_t>(box.image) * problem.level_count + box.level_index;
  return (plane * kBands + band) * kColumns + (band % 2 == 0 ? column : kColumns - 1 - column);
}

PLUGSMITH_DEVICE Region region_of(const Problem& problem, const Box& box, int32_t number) {
  const Options& options = problem.options;
  const Level& level = box.level;
  Region region{};
  region.box = number;
  region.y = axis_of(options, box.y, level.scale, options.output_height, level.height, region.centre_y);
  region.x = axis_of(options, box.x, level.scale, options.output_width, level.width, region.centre_x);
  if (options.boxes == Boxes::kImageAndRotated) {  // In double, so that every device rounds them alike.
    const double angle = options.clockwise ? -box.angle : box.angle;
    region.cosine = static_cast<float>(cos(angle));
    region.sine = static_cast<float>(sin(angle));
  }
  if (box.image < 0 || region.texels() == 0 || region.y.samples == 0 || region.x.samples == 0) {
    region.y.samples = region.x.samples = 0;
    return region;
  }
  const int64_t element_bytes = problem.type == DataType::kFloat32 ? 4 : 2;
  region.image = static_cast<const char*>(level.data) + box.image * problem.channels * region.texels() * element_bytes;
  return region;
}

/// A block makes the regions of one warp's boxes. It finds the keys of their whole batch, and counts those before each.
__global__ void __launch_bounds__(kSortThreads) regions_kernel(const Problem problem, Region* regions) {
  uint32_t* keys = shared_memory<uint32_t>();
  uint32_t* ranks = keys + kSortThreads;
  const unsigned warp = threadIdx.x / kWarpSize;
  const unsigned own_warp = blockIdx.x % (kSortThreads / kWarpSize);
  const int64_t first = int64_t{blockIdx.x - own_warp} * kWarpSize;
  const bool is_real = first + threadIdx.x < problem.box_count;
  const auto number = static_cast<int32_t>(is_real ? first + threadIdx.x : first);
  if (warp == 0) {
    ranks[threadIdx.x] = 0;
  }
  pdl_wait_and_trigger();
  const Box box = box_of(problem, number);
  // The thread's number makes the keys distinct, and keeps the real boxes first even if their cells wrap round.
  keys[threadIdx.x] = (is_real ? cell_of(problem, box) : ~0U) * kSortThreads + threadIdx.x;
  __syncthreads();
  const uint32_t key = keys[own_warp * kWarpSize + lane_index()];
  uint32_t before = 0;
  PLUGSMITH_UNROLL
  for (int other = 0; other < kWarpSize; ++other) {
    before += keys[warp * kWarpSize + other] < key ? 1 : 0;
  }
  atomic_add(ranks + lane_index(), before);
  __syncthreads();
  if (warp == own_warp && is_real) {
    regions[first + ranks[lane_index()]] = region_of(problem, box, number);
  }
}

}  // namespace plugsmith::roi_align

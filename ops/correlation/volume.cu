// A thread has a tile of 8 pixels by 8 disparities. For each channel those 64 products need only 8 elements of the left
// features and 15 of the right, so the kernel is bound by its arithmetic and needs no shared memory.
#include "correlation/problem.h"
#include "plugsmith/device.h"
#include "plugsmith/variants.h"

namespace plugsmith::correlation {
namespace {

constexpr int kTile = 8;
constexpr int kVolumeThreads = 128;

/// `right` starts one tile before the pixel that the tile's first pixel meets at its first disparity.
struct VolumeTile {
  float dots[kTile][kTile];  ///< By disparity, and then by pixel
  float left_squares[kTile];
  float right_squares[2 * kTile];

  template <class T>
  PLUGSMITH_DEVICE void add(const Run<T, kTile>& left, const Run<T, 2 * kTile>& right) {
    PLUGSMITH_UNROLL
    for (int x = 0; x < kTile; ++x) {
      left_squares[x] = fmaf(left[x], left[x], left_squares[x]);
      PLUGSMITH_UNROLL
      for (int d = 0; d < kTile; ++d) {
        dots[d][x] = fmaf(left[x], right[kTile + x - d], dots[d][x]);
      }
    }
    PLUGSMITH_UNROLL
    for (int x = 1; x < 2 * kTile; ++x) {
      right_squares[x] = fmaf(right[x], right[x], right_squares[x]);
    }
  }

  PLUGSMITH_DEVICE void normalize() {
    PLUGSMITH_UNROLL
    for (int x = 0; x < kTile; ++x) {
      PLUGSMITH_UNROLL
      for (int d = 0; d < kTile; ++d) {
        dots[d][x] *= fast_reciprocal(fmaf(sqrtf(left_squares[x]), sqrtf(right_squares[kTile + x - d]), 1e-5F));
      }
    }
  }
};

/// Runs may reach into the neighbouring rows. What they find there goes only into entries that are 0, or not stored.
template <class T, bool IsAligned>
PLUGSMITH_DEVICE void add_channels(const VolumeProblem& problem, int64_t offset, int32_t disparity, VolumeTile& tile) {
  const int64_t plane = int64_t{problem.height} * problem.width;
  const int64_t size = problem.groups * problem.channels * plane;
  const T* left = static_cast<const T*>(problem.left);
  const T* right = static_cast<const T*>(problem.right);
  PLUGSMITH_NO_UNROLL
  for (int32_t channel = 0; channel < problem.channels; ++channel, offset += plane) {
    const int64_t start = offset - disparity - kTile;
    if constexpr (IsAligned) {
      tile.add(load_aligned_run<kTile>(left + offset), load_aligned_run<2 * kTile>(right + start));
    } else {
      tile.add(load_run<kTile>(left, offset, size), load_run<2 * kTile>(right, start, size));
    }
  }
}

/// A thread would wait for memory at each channel. So the tiles of the same pixels first ask for a share of those each.
template <class T>
PLUGSMITH_DEVICE void prefetch_channels(const VolumeProblem& problem, int64_t offset, int32_t first, int32_t step) {
  for (int32_t channel = first; channel < problem.channels; channel += step) {
    const int64_t place = offset + int64_t{channel} * problem.height * problem.width;
    prefetch(static_cast<const T*>(problem.left) + place);
    prefetch(static_cast<const T*>(problem.right) + place);
  }
}

template <class T>
__global__ void __launch_bounds__(kVolumeThreads, 3) volume_kernel(const VolumeProblem problem, bool is_aligned) {
  const uint32_t columns = divide_up(problem.width, kTile);
  const uint32_t bands = divide_up(problem.disparities, kTile);
  const uint32_t item = blockIdx.x * kVolumeThreads + threadIdx.x;
  const uint32_t band = item / columns % bands;
  const int64_t y = item / columns / bands % problem.height;
  const int64_t group = item / columns / bands / problem.height;
  if (group >= problem.groups) {
    return;
  }
  const auto first_x = static_cast<int32_t>(item % columns * kTile);
  const auto first_d = static_cast<int32_t>(band * kTile);
  const int64_t offset = (group * problem.channels * problem.height + y) * problem.width + first_x;
  prefetch_channels<T>(problem, offset, band, bands);

  VolumeTile tile{};
  if (first_x >= first_d && is_aligned && offset >= first_d + kTile) {
    add_channels<T, true>(problem, offset, first_d, tile);
  } else if (first_x >= first_d) {
    add_channels<T, false>(problem, offset, first_d, tile);
  }
  if (problem.normalizes) {
    tile.normalize();
  }
  PLUGSMITH_UNROLL
  for (int d = 0; d < kTile; ++d) {
    PLUGSMITH_UNROLL
    for (int x = 0; x < kTile; ++x) {
      tile.dots[d][x] =
          x < d && first_x == first_d ? 0 : tile.dots[d][x] * problem.scale;  // Left of the image, it is 0.
    }
    if (first_d + d < problem.disparities) {
      const int64_t row = (group * problem.disparities + first_d + d) * problem.height + y;
      store_run(static_cast<T*>(problem.output) + row * problem.width, first_x, problem.width, tile.dots[d]);
    }
  }
}

}  // namespace

Status build_volume(const VolumeProblem& problem, DataType type, Stream stream) {
  const int64_t tiles =
      problem.groups * problem.height * divide_up(problem.width, kTile) * divide_up(problem.disparities, kTile);
  if (tiles > INT32_MAX) {
    return Status::error("the volume has more than 2^31 tiles of 8 by 8 entries");
  }
  const Launch config{static_cast<unsigned>(divide_up(tiles, kVolumeThreads)), kVolumeThreads, 0, stream};
  const bool is_aligned = problem.width % kTile == 0 && are_aligned(problem.left, problem.right);
  return with_compiled_type(
      type, [&](auto element) { return launch(volume_kernel<decltype(element)>, config, problem, is_aligned); });
}

}  // namespace plugsmith::correlation

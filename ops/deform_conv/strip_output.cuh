// The epilogue of strips.cuh.
#pragma once

#include "deform_conv/accumulator.cuh"
#include "deform_conv/output.cuh"
#include "deform_conv/strip_sampler.cuh"

namespace plugsmith::deform_conv {

constexpr int kTileStrips = 8;
constexpr int kStripThreads = kTileStrips * kWarpSize;

template <int Rows>
using StripTiling = Tiling<Rows, kTileStrips * kStripPixels, kStripThreads, 1>;

/// The weights' rows are ordered so that of each batch of 32 outputs, lane 4r + c has 8 from 8c on.
constexpr int kBatchRows = 32;
constexpr int kBatchFragments = kBatchRows / 8;

/// Writes a lane's two pixels from its registers, a batch at a time.
class BatchWriter {
 public:
  PLUGSMITH_DEVICE BatchWriter(const Geometry& geometry, const Targets<Half>& targets, const Tile& tile, int strip)
      : targets_(targets), pixels_(geometry.image_pixels.value()) {
    const int lane = static_cast<int>(threadIdx.x % kWarpSize);
    const int row = lane % 4 * 8;
    const int column = strip * kStripPixels + lane / 4 * 2;
    rows_ = geometry.rows - tile.first_row - row;
    columns_ = geometry.columns - tile.first_column - column;
    PLUGSMITH_UNROLL
    for (int pixel = 0; pixel < 2; ++pixel) {
      offsets_[pixel] = targets.has_channels_last() ? tile.channel_last_offset_of(geometry, row, column + pixel)
                                                    : tile.offset_of(geometry, row, column + pixel);
    }
  }

  PLUGSMITH_DEVICE void write_channel_last(int batch, const FragmentC* sums) const {
    PLUGSMITH_UNROLL
    for (int pixel = 0; pixel < 2; ++pixel) {
      float channels[8];
      PLUGSMITH_UNROLL
      for (int index = 0; index < 8; ++index) {
        channels[index] = value_of(sums, pixel, index);
      }
      if (batch * kBatchRows < rows_ && pixel < columns_) {
        store(targets_.output + offsets_[pixel] + batch * kBatchRows, narrowed<Half, 8>(channels));
      }
    }
  }

  PLUGSMITH_DEVICE void write_linear(int batch, const FragmentC* sums) const {
    const bool in_pairs = pixels_ % 2 == 0 && is_aligned(targets_.output, 2 * sizeof(Half));
    PLUGSMITH_UNROLL
    for (int index = 0; index < 8; ++index) {
      const int row = batch * kBatchRows + index;
      const float values[] = {value_of(sums, 0, index), value_of(sums, 1, index)};
      const Vector<Half, 2> pair = narrowed<Half, 2>(values);
      Half* plane = targets_.output + int64_t{row} * pixels_;
      const int count = row < rows_ ? columns_ : 0;
      if (in_pairs && count > 0) {
        store(plane + offsets_[0], pair);
      }
      PLUGSMITH_UNROLL
      for (int pixel = 0; pixel < 2; ++pixel) {
        if (!in_pairs && pixel < count) {
          plane[offsets_[pixel]] = pair[pixel];
        }
      }
    }
  }

 private:
  PLUGSMITH_DEVICE float value_of(const FragmentC* sums, int pixel, int index) const {
    return targets_.activated(sums[index / 2][2 * pixel + index % 2]);
  }

  const Targets<Half>& targets_;
  int pixels_;
  int rows_;  ///< How many are left from the lane's first
  int columns_;
  int64_t offsets_[2];
};

/// The partial sums are [part, fragment, thread].
template <int Rows>
PLUGSMITH_DEVICE FragmentC* partial_sums_of(const Targets<Half>& targets, int part, int fragment, int thread) {
  return reinterpret_cast<FragmentC*>(targets.partial_sums) + (part * (Rows / 8) * kStripThreads + thread) +
         fragment * kStripThreads;
}

/// A linear output is turned through shared memory, as in output.cuh.
template <int Rows>
PLUGSMITH_DEVICE void write_strips(const Geometry& geometry, const Targets<Half>& targets, const Task& task,
                                   const FragmentC (&sums)[Rows / 8]) {
  const auto thread = static_cast<int>(threadIdx.x);
  if (task.part >= 0) {
    PLUGSMITH_UNROLL
    for (int fragment = 0; fragment < Rows / 8; ++fragment) {
      store(partial_sums_of<Rows>(targets, task.part, fragment, thread), sums[fragment]);
    }
  } else if (targets.has_channels_last()) {
    const BatchWriter writer(geometry, targets, task.tile, thread / kWarpSize);
    PLUGSMITH_UNROLL
    for (int batch = 0; batch < Rows / kBatchRows; ++batch) {
      writer.write_channel_last(batch, sums + batch * kBatchFragments);
    }
  } else {
    constexpr int kPitch = kStagingPitch<StripTiling<Rows>>;
    auto* staging = reinterpret_cast<Half*>(shared_tiles());
    Half* own = staging + thread % 4 * 2 * kPitch + thread / 4 * 2;
    __syncthreads();
    PLUGSMITH_UNROLL
    for (int index = 0; index < Rows / 4; ++index) {
      const float pair[] = {targets.activated(sums[index / 2][index % 2]),
                            targets.activated(sums[index / 2][2 + index % 2])};
      store(own + (index / 2 * 8 + index % 2) * kPitch, narrowed<Half, 2>(pair));
    }
    __syncthreads();
    write_linear<StripTiling<Rows>>(geometry, targets.output, task.tile,
                                    [&](int row) { return staging + Lines::element_at(row) * kPitch; });
  }
}

/// A block adds the partial sums of one batch of a strip, in a fixed order. Each warp takes a fragment.
/// The bound on blocks lets the compiler keep all its loads in flight.
template <int Rows>
__global__ void __launch_bounds__(kBatchFragments* kWarpSize, 4)
    join_strips_kernel(const Geometry geometry, const Schedule schedule, const Targets<Half> targets) {
  if constexpr (kMayHaveWarpgroups) {
    constexpr int kBatches = Rows / kBatchRows;
    const int strip = static_cast<int>(blockIdx.x % kTileStrips);
    const int batch = static_cast<int>(blockIdx.x / kTileStrips % kBatches);
    const int index = static_cast<int>(blockIdx.x / kTileStrips / kBatches);
    const int lane = static_cast<int>(threadIdx.x % kWarpSize);
    const int warp = static_cast<int>(threadIdx.x / kWarpSize);
    const int splits = schedule.splits.value();
    const BatchWriter writer(geometry, targets, Tile(schedule, schedule.whole + index), strip);
    pdl_wait_and_trigger();
    FragmentC parts[kMostSplits];
    PLUGSMITH_UNROLL
    for (int split = 0; split < kMostSplits; ++split) {
      const FragmentC* own = partial_sums_of<Rows>(targets, index * splits + lesser(split, splits - 1),
                                                   batch * kBatchFragments + warp, strip * kWarpSize + lane);
      parts[split] = split < splits ? load<FragmentC>(own) : FragmentC{};
    }
    PLUGSMITH_UNROLL
    for (int item = 4; item < 4 * kMostSplits; ++item) {
      parts[0][item % 4] += parts[item / 4][item % 4];
    }
    auto* totals = shared_memory<FragmentC[kBatchFragments]>()[lane];
    totals[warp] = parts[0];
    __syncthreads();
    if (warp == 0) {
      targets.has_channels_last() ? writer.write_channel_last(batch, totals) : writer.write_linear(batch, totals);
    }
  }
}

}  // namespace plugsmith::deform_conv

// DCNv3. The data is channel-last already, so a thread sums all taps of 16 bytes of one pixel's channels.
#pragma once

#include "deform_conv/position.cuh"
#include "deform_conv/problem.h"
#include "plugsmith/kernels/chain.h"
#include "plugsmith/kernels/lanes.h"

namespace plugsmith::deform_conv {

constexpr int kAggregateThreads = 128;

/// Threads are [image, row, column, group, part].
struct AggregateExtents {
  uint32_t threads;
  Radix<int> rows;
  Radix<int> columns;
  Radix<int> groups;
  Radix<int> parts;
  Radix<int> column_taps;
  int taps;
  int left_out;  ///< The first tap that stands one place further in the window
};

template <class T, int Width>
__global__ void __launch_bounds__(kAggregateThreads)
    aggregate_kernel(const Aggregation problem, const AggregateExtents extents) {
  pdl_wait_and_trigger();
  if (blockIdx.x * kAggregateThreads + threadIdx.x >= extents.threads) {
    return;
  }
  const int thread = static_cast<int>(blockIdx.x * kAggregateThreads + threadIdx.x);
  const int pixel = thread / extents.parts / extents.groups;
  const Axis& down = problem.y;
  const Axis& across = problem.x;
  const int reach_down = down.dilation * (down.taps - 1) / 2;
  const int reach_across = across.dilation * (across.taps - 1) / 2;
  const int centre_row = pixel / extents.columns % extents.rows * down.stride - down.pad + reach_down;
  const int centre_column = pixel % extents.columns * across.stride - across.pad + reach_across;
  const T* image = static_cast<const T*>(problem.input) + (thread * Width - pixel * problem.channels) +
                   int64_t{pixel / extents.columns / extents.rows} * down.texels * across.texels * problem.channels;
  const int64_t first_tap = int64_t{thread / extents.parts} * extents.taps;
  const T* offsets = static_cast<const T*>(problem.offsets) + 2 * first_tap;
  const T* mask = static_cast<const T*>(problem.mask) + first_tap;

  Lanes<float, Width> sums{};
  PLUGSMITH_UNROLL_BY(3)
  for (int tap = 0; tap < extents.taps; ++tap) {
    const int place = tap + (tap >= extents.left_out ? 1 : 0);
    const auto distance = [&](int from_centre, int axis) {
      return (static_cast<float>(from_centre) + static_cast<float>(load_read_only<T>(offsets + 2 * tap + axis))) *
             problem.offset_scale;
    };
    const Position x(centre_column, distance(place / extents.column_taps * across.dilation - reach_across, 0),
                     across.texels);
    const Position y(centre_row, distance(place % extents.column_taps * down.dilation - reach_down, 1), down.texels);
    const bool near = x.near && y.near;
    const auto weight = static_cast<float>(load_read_only<T>(mask + tap));
    const float lower = near ? y.fraction : 0;
    const float right = near ? x.fraction : 0;
    PLUGSMITH_UNROLL
    for (int corner = 0; corner < 4; ++corner) {
      const auto row = static_cast<uint32_t>(y.before + corner / 2);
      const auto column = static_cast<uint32_t>(x.before + corner % 2);
      const bool inside = row < static_cast<uint32_t>(down.texels) && column < static_cast<uint32_t>(across.texels);
      const auto values = load_lanes<Width>(
          advance<const T, uint32_t>(image, row * across.texels + column, problem.channels * sizeof(T)), inside);
      const float share = weight * (corner / 2 == 1 ? lower : 1 - lower) * (corner % 2 == 1 ? right : 1 - right);
      PLUGSMITH_UNROLL
      for (int element = 0; element < Width; ++element) {
        sums[element] += share * values[element];
      }
    }
  }
  store_lanes<Width>(static_cast<T*>(problem.output) + thread * Width, sums);
}

template <class T>
Status aggregate(const Aggregation& problem) {
  constexpr int kWide = 16 / sizeof(T);
  const int group_channels = problem.channels / problem.offset_groups;
  const bool wide = group_channels % kWide == 0 && are_aligned(problem.input, problem.output);
  const int parts = group_channels / (wide ? kWide : 1);
  const int window = problem.y.taps * problem.x.taps;
  const AggregateExtents extents{
      static_cast<uint32_t>(problem.batch * problem.pixels() * problem.offset_groups * parts),
      Radix<int>(problem.y.pixels),
      Radix<int>(problem.x.pixels),
      Radix<int>(problem.offset_groups),
      Radix<int>(parts),
      Radix<int>(problem.y.taps),
      window - (problem.remove_center ? 1 : 0),
      problem.remove_center ? problem.x.taps / 2 * problem.y.taps + problem.y.taps / 2 : window};
  return launch_with_pdl(wide ? aggregate_kernel<T, kWide> : aggregate_kernel<T, 1>,
                         {divide_up<int64_t>(extents.threads, kAggregateThreads), kAggregateThreads}, problem.stream,
                         problem, extents);
}

}  // namespace plugsmith::deform_conv

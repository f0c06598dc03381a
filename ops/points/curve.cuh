// Sorts a block's cloud along a space-filling curve, so that points which follow each other lie close together.
// The block has a power of two of threads, and more than one warp.
#pragma once

#include "plugsmith/kernels/teams.h"
#include "points/distances.cuh"

namespace plugsmith::points {

constexpr int kCellBits = 12;
constexpr int kCells = 1 << kCellBits;
constexpr size_t kSortSharedBytes = kTeamSharedBytes + kCells * sizeof(int32_t);

/// Halves the range that has the value, and gives 1 for the upper half.
PLUGSMITH_DEVICE int halve(float& low, float& high, float value) {
  const float middle = low / 2 + high / 2;
  const bool is_upper = value >= middle;
  low = is_upper ? middle : low;
  high = is_upper ? high : middle;
  return is_upper ? 1 : 0;
}

/// Each bit halves the longest side, so that a flat cloud gets as many cells as a round one.
PLUGSMITH_DEVICE int cell_of(const Point& point, Box box) {
  int cell = 0;
  for (int bit = 0; bit < kCellBits; ++bit) {
    const Point sides{box.high.x - box.low.x, box.high.y - box.low.y, box.high.z - box.low.z};
    if (sides.x >= fmaxf(sides.y, sides.z)) {
      cell = 2 * cell + halve(box.low.x, box.high.x, point.x);
    } else if (sides.y >= sides.z) {
      cell = 2 * cell + halve(box.low.y, box.high.y, point.y);
    } else {
      cell = 2 * cell + halve(box.low.z, box.high.z, point.z);
    }
  }
  return cell;
}

PLUGSMITH_DEVICE Box box_of_cloud(const Clouds& clouds) {
  const auto threads = static_cast<int>(blockDim.x);
  Box box;
  for (auto index = static_cast<int32_t>(threadIdx.x); index < clouds.count; index += threads) {
    box.include(point_at(clouds, blockIdx.x, index));
  }
  const auto least = [&](float value) { return team_reduce<Minimum>(value, threads); };
  const auto most = [&](float value) { return team_reduce<Maximum>(value, threads); };
  return {{least(box.low.x), least(box.low.y), least(box.low.z)},
          {most(box.high.x), most(box.high.y), most(box.high.z)}};
}

/// A counting sort by cell. The order within a cell varies from run to run, and `origins` has each point's index.
PLUGSMITH_DEVICE void sort_cloud(const Clouds& clouds, Point* sorted, int32_t* origins) {
  auto* starts = reinterpret_cast<int32_t*>(shared_memory<char>() + kTeamSharedBytes);
  const auto threads = static_cast<int>(blockDim.x);
  const auto thread = static_cast<int>(threadIdx.x);
  int32_t* own = starts + thread * (kCells / threads);
  for (int cell = 0; cell < kCells / threads; ++cell) {
    own[cell] = 0;
  }
  const Box box = box_of_cloud(clouds);
  for (int32_t index = thread; index < clouds.count; index += threads) {
    atomic_add(starts + cell_of(point_at(clouds, blockIdx.x, index), box), 1);
  }
  __syncthreads();
  int32_t total = 0;
  for (int cell = 0; cell < kCells / threads; ++cell) {
    total += own[cell];
  }
  int32_t end = sum_before(total) + total;
  for (int cell = kCells / threads - 1; cell >= 0; --cell) {
    own[cell] = end -= own[cell];
  }
  __syncthreads();
  for (int32_t index = thread; index < clouds.count; index += threads) {
    const Point point = point_at(clouds, blockIdx.x, index);
    const int32_t place = atomic_add(starts + cell_of(point, box), 1);
    sorted[place] = point;
    origins[place] = index;
  }
  __syncthreads();
}

}  // namespace plugsmith::points

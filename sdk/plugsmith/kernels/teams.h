// Reductions and scans across threads. Every thread of the block must make each call.
#pragma once

#include "plugsmith/device/math.h"
#include "plugsmith/device/memory.h"
#include "plugsmith/device/warp.h"
#include "plugsmith/kernels/functions.h"

namespace plugsmith {

/// What the functions below need, at the start of the block's shared memory.
constexpr size_t kTeamSharedBytes = kWarpSize * sizeof(int64_t);

/// Gives every thread of a team their combined value. A team is a power of two: part of a warp, or the whole block.
template <class Combine, class T>
PLUGSMITH_DEVICE T team_reduce(T value, int team) {
  PLUGSMITH_UNROLL
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    if (distance < team) {
      value = Combine()(value, static_cast<T>(shuffle_xor(+value, distance)));
    }
  }
  if (team > kWarpSize) {
    T* partial = shared_memory<T>();
    __syncthreads();
    if (lane_index() == 0) {
      partial[threadIdx.x / kWarpSize] = value;
    }
    __syncthreads();
    value = partial[0];
    for (int warp = 1; warp < team / kWarpSize; ++warp) {
      value = Combine()(value, partial[warp]);
    }
  }
  return value;
}

/// Combines the values of the block's threads whose indices end in the same `column_bits`. It needs shared memory for a
/// value of each thread.
template <class Combine, class T>
PLUGSMITH_DEVICE T column_reduce(T value, int column_bits) {
  const auto within_warp = [&](T own) {
    for (int distance = 1 << column_bits; distance < kWarpSize; distance *= 2) {
      own = Combine()(own, static_cast<T>(shuffle_xor(+own, distance)));
    }
    return own;
  };
  T* partial = shared_memory<T>();
  value = within_warp(value);
  __syncthreads();
  partial[threadIdx.x] = value;
  __syncthreads();
  // Each `width` threads have one result for each column. A warp's threads of one column take turns to read those.
  const unsigned width = greater(1 << column_bits, kWarpSize);
  const unsigned own = threadIdx.x & (width - 1);
  value = Combine::template kIdentity<T>;
  for (unsigned place = own + (own >> column_bits) * width; place < blockDim.x;
       place += (width >> column_bits) * width) {
    value = Combine()(value, partial[place]);
  }
  return within_warp(value);
}

/// Combines the values of lanes 0 up to and including this one.
template <class Combine, class T>
PLUGSMITH_DEVICE T warp_scan(T value) {
  const int lane = static_cast<int>(threadIdx.x % kWarpSize);
  PLUGSMITH_UNROLL
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const T earlier = shuffle(value, lane - distance);
    value = lane >= distance ? Combine()(earlier, value) : value;
  }
  return value;
}

template <class T>
struct WarpTotals {
  T before;  ///< The total of the warps before this one
  T all;
};

/// Scans across a block's warps. `total` is that of the thread's warp.
template <class Combine, class T>
PLUGSMITH_DEVICE WarpTotals<T> scan_warps(T total) {
  T* totals = shared_memory<T>();
  const unsigned own = threadIdx.x / kWarpSize;
  __syncthreads();
  if (threadIdx.x % kWarpSize == 0) {
    totals[own] = total;
  }
  __syncthreads();
  WarpTotals<T> result{Combine::template kIdentity<T>, Combine::template kIdentity<T>};
  for (unsigned warp = 0; warp < blockDim.x / kWarpSize; ++warp) {
    result.before = warp == own ? result.all : result.before;
    result.all = Combine()(result.all, totals[warp]);
  }
  return result;
}

/// The sum of `own` over the block's threads before this one.
PLUGSMITH_DEVICE int32_t sum_before(int32_t own) {
  const int32_t through = warp_scan<Sum>(own);
  return scan_warps<Sum>(shuffle(through, kWarpSize - 1)).before + through - own;
}

}  // namespace plugsmith

// Finds the distinct elements of one line with a hash table, and sorts only those. `prologue` is as in sort.h.
#pragma once

#include "plugsmith/kernels/functions.h"
#include "plugsmith/kernels/sort.h"

namespace plugsmith {
namespace detail {

constexpr int kDistinctThreads = 256;

struct alignas(8) Bucket {
  int32_t first;  ///< The earliest position of its elements so far, or kNoPosition
  int32_t size;
};

constexpr int32_t kNoPosition = INT32_MAX;

struct Groups {
  int32_t* leaders;
  int32_t* sizes;
  int32_t* count;
  Bucket* buckets;  ///< The hash table, with two buckets for each element
  int32_t length;
};

template <class Unused>
__global__ void empty_buckets_kernel(Groups groups) {
  pdl_wait_and_trigger();
  const int32_t position = static_cast<int32_t>(blockIdx.x * kDistinctThreads + threadIdx.x);
  if (position < groups.length) {
    store(groups.buckets + 2 * position, Vector<int32_t, 4>{{kNoPosition, 0, kNoPosition, 0}});
  }
  if (position == 0) {
    *groups.count = 0;
  }
}

/// Leaves each element's bucket in `leaders`.
template <class Order>
__global__ void __launch_bounds__(kDistinctThreads) insert_kernel(const Order order, Groups groups) {
  pdl_wait_and_trigger();
  const int32_t position = static_cast<int32_t>(blockIdx.x * kDistinctThreads + threadIdx.x);
  if (position >= groups.length) {
    return;
  }
  uint64_t hash = 0;
  for (int32_t column = 0; column < order.columns; ++column) {
    hash = mix_bits(hash + order(0, position, column));
  }
  const auto capacity = static_cast<uint32_t>(2 * groups.length);
  for (auto slot = static_cast<uint32_t>((hash >> 32) * capacity >> 32);; slot = slot + 1 < capacity ? slot + 1 : 0) {
    Bucket& bucket = groups.buckets[slot];
    const int32_t other = atomic_compare_exchange(&bucket.first, kNoPosition, position);
    bool is_equal = true;
    for (int32_t column = 0; column < order.columns && other != kNoPosition && is_equal; ++column) {
      is_equal = order(0, position, column) == order(0, other, column);
    }
    if (is_equal) {
      if (other != kNoPosition && position < other) {
        atomic_min(&bucket.first, position);
      }
      atomic_add(&bucket.size, 1);
      groups.leaders[position] = static_cast<int32_t>(slot);
      return;
    }
  }
}

template <class Order, class Item>
__global__ void __launch_bounds__(kDistinctThreads) collect_kernel(const Order order, Groups groups, Item* items) {
  pdl_wait();  // See SortPass.
  const int32_t position = static_cast<int32_t>(blockIdx.x * kDistinctThreads + threadIdx.x);
  const Bucket bucket = position < groups.length ? groups.buckets[groups.leaders[position]] : Bucket{-1, 0};
  const uint32_t leading = ballot(bucket.first == position);
  const WarpTotals<int32_t> warps = scan_warps<Sum>(count_bits(leading));
  int32_t* start = shared_memory<int32_t>() + kWarpSize;
  if (threadIdx.x == 0) {
    *start = atomic_add(groups.count, warps.all);
  }
  __syncthreads();
  if (bucket.first == position) {
    store(items + *start + warps.before + count_bits(leading & lanes_below()), Item{order(0, position), position});
    groups.sizes[position] = bucket.size;
  }
  if (position < groups.length) {
    groups.leaders[position] = bucket.first;
  }
}

}  // namespace detail

inline Dim distinct_scratch_bytes(const Dim& length, const Dim& value_bytes) {
  return length * (2 * sizeof(detail::Bucket) + 4 * max(value_bytes, 4));
}

/// An element's leader is the first that equals it. `order` gets the leaders in sorted order, `count` how many there
/// are, and `sizes`, at each leader's position, how many it leads.
template <bool HasColumns, class Index, class Prologue>
Status run_distinct(Stream stream, const Prologue& prologue, int32_t* order, int32_t* leaders, int32_t* sizes,
                    int32_t* count, void* scratch, int64_t length, int64_t columns) {
  using namespace detail;
  using Order = Order<Prologue, Index, false, HasColumns>;
  using Item = typename Order::Item;
  PLUGSMITH_TRY(check_sortable(length));
  const Order keys{prologue, static_cast<Index>(columns)};
  const Groups groups{leaders, sizes, count, static_cast<Bucket*>(scratch), static_cast<int32_t>(length)};
  auto* items = reinterpret_cast<Item*>(groups.buckets + 2 * length);
  const Grid grid{std::max<int64_t>(divide_up(length, kDistinctThreads), 1), kDistinctThreads, kTeamSharedBytes};
  PLUGSMITH_TRY(launch_with_pdl(empty_buckets_kernel<Item>, grid, stream, groups));
  PLUGSMITH_TRY(launch_with_pdl(insert_kernel<Order>, grid, stream, keys, groups));
  PLUGSMITH_TRY(launch_with_pdl(collect_kernel<Order, Item>, grid, stream, keys, groups, items + length));
  const SortPass<Item> pass{1, groups.length, groups.length, Radix<int32_t>(1), count, items + length, items, order};
  return sort_partial_lines(stream, keys, pass, length, groups.buckets);  // The table is free by then.
}

}  // namespace plugsmith

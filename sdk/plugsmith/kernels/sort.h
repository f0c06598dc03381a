// A stable sort of lines, which gives the positions of each line's first `count` elements.
//
// It is a merge sort in which each element finds its rank in the other runs by binary search: two runs at a time within
// a tile in shared memory, and then several at a time. That takes few launches, and its cost does not grow with the
// keys' width. When few of many elements are wanted, select.h first drops most of the others, and sample_sort.h
// sorts the rest unless the lines are very long.
#pragma once

#include "plugsmith/dim.h"
#include "plugsmith/kernels/sample_sort.h"
#include "plugsmith/kernels/select.h"

namespace plugsmith {
namespace detail {

constexpr int kTile = 512;
constexpr int kFanIn = 5;
constexpr int kMergeThreads = 128;
constexpr int kSelectAbove = 4096;

/// An element is `columns` values, compared in turn. `prologue(line, position, column)` gives one.
template <class Prologue, class Index, bool Descending, bool HasColumns>
struct Order {
  using Key = KeyOf<decltype(std::declval<Prologue>()(Index{}, Index{}, Index{}))>;
  using Item = SortItem<Key>;

  Prologue prologue;
  Index columns;

  PLUGSMITH_DEVICE Key operator()(Index line, Index position, Index column = 0) const {
    const Key key = !HasColumns || columns > 0 ? key_of(prologue(line, position, column)) : 0;
    return Descending ? ~key : key;
  }

  PLUGSMITH_DEVICE bool before(Index line, const Item& a, const Item& b) const {
    if constexpr (HasColumns) {
      for (Index column = 1; a.key == b.key && column < columns; ++column) {
        if (const Key first = (*this)(line, a.position, column), second = (*this)(line, b.position, column);
            first != second) {
          return first < second;
        }
      }
    }
    return (a.key < b.key) | ((a.key == b.key) & (a.position < b.position));  // Without a branch
  }

  /// One step of a binary search among the `count` items from `first`, of which `rank` are known to come before `item`.
  /// It always reads, so that several searches overlap; with no items, `first` must still be some item's place.
  PLUGSMITH_DEVICE int32_t search(Index line, const Item* items, int32_t first, int32_t count, const Item& item,
                                  int32_t rank, int32_t step) const {
    const int32_t probe = lesser(rank + step, count);
    return before(line, load<Item>(items + greater(first + probe - 1, first)), item) ? probe : rank;
  }
};

/// Where lines are shorter than their room, only a grid's first blocks have work. So no kernel before such a grid
/// triggers it early, which would crowd those blocks onto the few multiprocessors that come free first.
template <class Item>
struct SortPass {
  int64_t lines;
  int32_t length;
  int32_t count;
  Radix<int32_t> parts;    ///< The blocks for each line
  const int32_t* lengths;  ///< How many items each line really has, or null if all are full
  const Item* from;
  Item* to;
  int32_t* positions;

  PLUGSMITH_DEVICE int32_t length_of(int64_t line) const { return lengths != nullptr ? lengths[line] : length; }

  /// The pass that leaves a line in one run gives the result.
  PLUGSMITH_DEVICE void put(int64_t line, int32_t rank, const Item& item, bool is_last) const {
    if (!is_last) {
      store(to + line * length + rank, item);
    } else if (rank < count) {
      positions[line * count + rank] = item.position;
    }
  }
};

/// Moves a thread's two places from runs of `size` to runs of twice that. The tile has `count` items.
template <class Order, class Item>
PLUGSMITH_DEVICE void merge_places(const Order& order, int64_t line, const Item* tile, int count, int size,
                                   const Lanes<Item, 2>& items, Lanes<int, 2>& places) {
  Lanes<int, 2> ranks{};
  for (int step = size; step > 0 && places[0] < count; step /= 2) {
    PLUGSMITH_UNROLL
    for (int own = 0; own < 2; ++own) {
      const int other = (places[own] & -size) ^ size;
      const int others = places[own] < count ? greater(lesser(count - other, size), 0) : 0;
      ranks[own] = order.search(line, tile, others > 0 ? other : 0, others, items[own], ranks[own], step);
    }
  }
  PLUGSMITH_UNROLL
  for (int own = 0; own < 2; ++own) {
    places[own] = places[own] < count ? (places[own] & ~size) + ranks[own] : places[own];
  }
}

/// Sorts runs of 2^run_bits items. A block has two items for each thread, and so may have several short lines.
template <class Order, class Item>
__global__ void __launch_bounds__(kTile / 2) tile_sort_kernel(const Order order, SortPass<Item> pass, int run_bits) {
  pdl_wait();
  const int run = 1 << run_bits;
  const int member = static_cast<int>(threadIdx.x) & (run / 2 - 1);
  const int own_run = static_cast<int>(threadIdx.x) >> (run_bits - 1);
  Item* tile = shared_memory<Item>() + own_run * run;
  const int64_t line = int64_t{static_cast<int32_t>(blockIdx.x) / pass.parts} * (2 * blockDim.x >> run_bits) + own_run;
  const int32_t length = line < pass.lines ? pass.length_of(line) : 0;
  const int32_t steps_end = run < kTile ? 1 : length;  // The same for the whole block
  for (int32_t first = static_cast<int32_t>(blockIdx.x) % pass.parts * run; first < steps_end;
       first += pass.parts.value() * run) {
    const int count = lesser(length - first, run);
    Lanes<Item, 2> items{};
    Lanes<int, 2> places{{member, member + run / 2}};
    PLUGSMITH_UNROLL
    for (int own = 0; own < 2; ++own) {
      if (const int32_t position = first + places[own]; position < length) {
        items[own] =
            pass.from != nullptr ? pass.from[line * pass.length + position] : Item{order(line, position), position};
      }
    }
    for (int size = 1; size < run; size *= 2) {  // An item stays with its thread, which tracks its place.
      __syncthreads();
      store(tile + places[0], items[0]);
      store(tile + places[1], items[1]);
      __syncthreads();
      merge_places(order, line, tile, count, size, items, places);
    }
    PLUGSMITH_UNROLL
    for (int own = 0; own < 2; ++own) {
      if (places[own] < count) {
        pass.put(line, first + places[own], items[own], length <= run);
      }
    }
  }
}

/// Merges kFanIn runs into one. `top_step` is the largest power of two in a run's length.
template <class Order, class Item>
__global__ void __launch_bounds__(kMergeThreads)
    merge_kernel(const Order order, SortPass<Item> pass, Radix<int32_t> run, int32_t top_step) {
  pdl_wait();
  const int64_t line = static_cast<int32_t>(blockIdx.x) / pass.parts;
  const int32_t length = pass.length_of(line);
  const Item* items = pass.from + line * pass.length;
  for (int32_t at = static_cast<int32_t>(blockIdx.x) % pass.parts * kMergeThreads + threadIdx.x;
       at < length && length > run.value(); at += pass.parts.value() * kMergeThreads) {
    const Item item = load<Item>(items + at);
    const int own = at / run % kFanIn;
    const int32_t group = (at / run - own) * run.value();
    Lanes<int32_t, kFanIn - 1> firsts;
    Lanes<int32_t, kFanIn - 1> counts;
    Lanes<int32_t, kFanIn - 1> ranks{};
    PLUGSMITH_UNROLL
    for (int other = 0; other < kFanIn - 1; ++other) {
      const int64_t first = group + int64_t{other + (other >= own ? 1 : 0)} * run.value();
      firsts[other] = first < length ? static_cast<int32_t>(first) : 0;
      counts[other] = first < length ? lesser(length - firsts[other], run.value()) : 0;
    }
    for (int32_t step = top_step; step > 0; step /= 2) {
      PLUGSMITH_UNROLL
      for (int other = 0; other < kFanIn - 1; ++other) {
        ranks[other] = order.search(line, items, firsts[other], counts[other], item, ranks[other], step);
      }
    }
    int32_t rank = group + at % run;
    PLUGSMITH_UNROLL
    for (int other = 0; other < kFanIn - 1; ++other) {
      rank += ranks[other];
    }
    pass.put(line, rank, item, length <= int64_t{run.value()} * kFanIn);
  }
}

inline Status check_sortable(int64_t length) {
  return length <= 1 << 29 ? Status()
                           : Status::error("at most 2^29 elements can be sorted together, but there are ", length);
}

/// Sorts tiles, and merges them. `pass.to` has room for the lines twice, and `pass.from` is null or its second half.
/// The grids suit lines of `expected`.
template <class Order, class Item>
Status sort_long_lines(Stream stream, const Order& order, SortPass<Item> pass, int64_t expected) {
  Item* const halves[] = {pass.to, pass.to + pass.lines * pass.length};
  pass.parts = Radix<int32_t>(divide_up(expected, kTile));
  PLUGSMITH_TRY(launch_with_pdl(tile_sort_kernel<Order, Item>,
                                {pass.lines * pass.parts.value(), kTile / 2, kTile * sizeof(Item)}, stream, order, pass,
                                __builtin_ctz(kTile)));
  pass.parts = Radix<int32_t>(divide_up(expected, kMergeThreads));
  for (int64_t run = kTile; run < pass.length; run *= kFanIn) {
    pass.from = pass.to;
    pass.to = halves[pass.from == halves[0] ? 1 : 0];
    PLUGSMITH_TRY(launch_with_pdl(merge_kernel<Order, Item>, {pass.lines * pass.parts.value(), kMergeThreads}, stream,
                                  order, pass, Radix<int32_t>(run), power_of_two(run + 1, 1, 1 << 30) / 2));
  }
  return {};
}

/// Sorts lines that have `pass.lengths`, by whichever method suits their room. `counters` is as in SampleSort.
template <class Order, class Item>
Status sort_partial_lines(Stream stream, const Order& order, const SortPass<Item>& pass, int64_t expected,
                          void* counters) {
  if (pass.length <= kFanIn * kTile || pass.length > kLongestSampleSort) {
    return sort_long_lines(stream, order, pass, expected);
  }
  const SampleSort<Item> sort{pass.length, pass.count, pass.lengths,  static_cast<BucketCounters*>(counters),
                              pass.from,   pass.to,    pass.positions};
  return sample_sort(stream, order, sort, pass.lines, expected);
}

/// The prologue of items that have their keys already.
struct NoPrologue {
  PLUGSMITH_DEVICE uint32_t operator()(int32_t /*line*/, int32_t /*position*/, int32_t /*column*/) const { return 0; }
};

}  // namespace detail

/// Lines of items whose lengths only the device knows.
struct SortLists {
  int64_t lines;
  int32_t room;  ///< The capacity of each line, in items
  int32_t* lengths;
  SortItem<uint32_t>* scratch;  ///< Room for the lines twice
  int32_t count;
  int32_t* positions;  ///< The result: `count` for each line

  /// Where the caller puts a line's items, in any order.
  PLUGSMITH_HOST_DEVICE SortItem<uint32_t>* items(int64_t line) const { return scratch + (lines + line) * room; }
};

/// Gives the positions of each line's first items, by rising key and then position.
template <class Order = detail::Order<detail::NoPrologue, int32_t, false, false>>
Status sort_lists(Stream stream, const SortLists& lists) {
  if (lists.lines == 0 || lists.count == 0) {
    return {};
  }
  PLUGSMITH_TRY(detail::check_sortable(lists.room));
  const detail::SortPass<SortItem<uint32_t>> pass{lists.lines,   lists.room,     lists.count,   Radix<int32_t>(1),
                                                  lists.lengths, lists.items(0), lists.scratch, lists.positions};
  const int64_t tiles = divide_up(resident_blocks(detail::kTile / 2), lists.lines);
  return detail::sort_long_lines(stream, Order{{}, 1}, pass, std::min<int64_t>(lists.room, tiles * detail::kTile));
}

inline Dim sort_scratch_bytes(const Dim& lines, const Dim& length, const Dim& value_bytes) {
  const Dim items = less(detail::kTile, length) * length * 4 * max(value_bytes, 4);
  return lines * (items + less(detail::kSelectAbove, length) * detail::Selections::kBytesPerLine);
}

template <bool Descending, class Index, class Prologue>
Status run_sort(Stream stream, const Prologue& prologue, int32_t* positions, void* scratch, int64_t lines,
                int64_t length, int64_t count) {
  using namespace detail;
  using Order = Order<Prologue, Index, Descending, false>;
  using Item = typename Order::Item;
  if (lines == 0 || count == 0) {
    return {};
  }
  PLUGSMITH_TRY(check_sortable(length));
  const Order order{prologue, 1};
  SortPass<Item> pass{lines,
                      static_cast<int32_t>(length),
                      static_cast<int32_t>(count),
                      Radix<int32_t>(1),
                      nullptr,
                      nullptr,
                      static_cast<Item*>(scratch),
                      positions};
  if (length <= kTile) {
    const int run = power_of_two(length, 2, kTile);
    const int threads =
        power_of_two(std::max<int64_t>(run, std::min<int64_t>(lines * run, 256)) / 2, kWarpSize, kTile / 2);
    return launch_with_pdl(tile_sort_kernel<Order, Item>,
                           {divide_up(lines, 2 * threads / run), threads, 2 * threads * sizeof(Item)}, stream, order,
                           pass, __builtin_ctz(run));
  }

  if (length <= kSelectAbove || count > length / 2) {
    return sort_long_lines(stream, order, pass, length);
  }
  Item* candidates = pass.to + lines * length;
  const Selections selections(candidates + lines * length, lines);
  PLUGSMITH_TRY(select_candidates(stream, order, lines, pass.length, pass.count, selections, candidates));
  pass.lengths = selections.counts;
  pass.from = candidates;
  const int64_t expected = std::min(length, std::max(count + count / 4, int64_t{128 * kTile} / lines));
  static_assert(kBins == kMostBuckets, "a line's two histograms become its buckets' counters");
  return sort_partial_lines(stream, order, pass, expected, selections.histograms);
}

}  // namespace plugsmith

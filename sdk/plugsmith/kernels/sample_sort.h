// A sample sort, for lines whose lengths only the device knows. It takes four short launches at any length.
//
// A random sample of each line is sorted, and splits the other items into buckets. No two items are equal, since their
// positions differ, so the buckets are small whatever the keys are. The sample and the buckets are sorted by counting,
// for each item, those that come before it. `order` and the items are those of sort.h.
//
// Only a grid's first blocks may have work, so no kernel triggers the next early. See SortPass.
#pragma once

#include "plugsmith/device/atomic.h"
#include "plugsmith/kernels/chain.h"
#include "plugsmith/kernels/lanes.h"
#include "plugsmith/kernels/teams.h"

namespace plugsmith::detail {

constexpr int kSampleThreads = 512;
constexpr int kLeastTreeLevels = 8;
constexpr int kMostTreeLevels = 11;
constexpr int kMostBuckets = 1 << kMostTreeLevels;
constexpr int kOwnBuckets = kMostBuckets / kSampleThreads;
constexpr int kSplittersAtOnce = 16;
constexpr int kRankTeam = 2;                 ///< The threads that share an item's counting within its bucket
constexpr int kLongestSampleSort = 1 << 19;  ///< A longer line's buckets would be too large.

/// The splitters are a full binary tree, stored level by level, so that a search's probes are close together. With
/// about length^(2/3) of them, counting costs as much in the sample as in the buckets.
PLUGSMITH_HOST_DEVICE int tree_levels(int64_t length) {
  int levels = kLeastTreeLevels;
  while (levels < kMostTreeLevels && int64_t{1} << 3 * levels < 2 * length * length) {
    ++levels;
  }
  return levels;
}

struct alignas(8) BucketCounters {
  int32_t size;
  int32_t placed;
};

template <class Item>
struct SampleSort {
  int32_t room;   ///< The capacity of each line, in items
  int32_t count;  ///< The positions that each line gives
  const int32_t* lengths;
  /// Scratch that is aligned to 16 bytes, with kMostBuckets for each line. No line uses more than it has items.
  BucketCounters* counters;
  const Item* from;
  Item* to;  ///< Scratch for the splitters, and after them the buckets
  int32_t* positions;
  Radix<int32_t> parts{1};  ///< The blocks for each line

  PLUGSMITH_DEVICE void put(int32_t line, int32_t rank, const Item& item) const {
    if (rank < count) {
      positions[int64_t{line} * count + rank] = item.position;
    }
  }
};

/// A block's line.
template <class Item>
struct SampledLine {
  int32_t index;
  int32_t part;
  int32_t length;
  int levels;
  int32_t splitters;  ///< In a short line, that is every item.
  BucketCounters* buckets;
  const Item* from;
  Item* to;

  PLUGSMITH_DEVICE explicit SampledLine(const SampleSort<Item>& sort)
      : index(static_cast<int32_t>(blockIdx.x) / sort.parts),
        part(static_cast<int32_t>(blockIdx.x) % sort.parts),
        length(sort.lengths[index]),
        levels(tree_levels(length)),
        splitters(lesser(length, (1 << levels) - 1)),
        buckets(sort.counters + int64_t{index} * kMostBuckets),
        from(sort.from + int64_t{index} * sort.room),
        to(sort.to + int64_t{index} * sort.room) {}

  PLUGSMITH_DEVICE bool has_buckets() const { return splitters < length; }

  /// Each item of the sample comes from a stretch of its own, so that none is drawn twice.
  PLUGSMITH_DEVICE Item sample(int32_t number) const {
    const int32_t first = number * length >> levels;
    const int32_t choices = ((number + 1) * length >> levels) - first;
    return load<Item>(from + (has_buckets() ? first + ((mix_bits(number) >> 32) * choices >> 32) : number));
  }

  /// Where the splitter of a rank is in the tree.
  PLUGSMITH_DEVICE int32_t node_of(int32_t rank) const {
    return ((rank + 1 + (1 << levels)) >> (lowest_bit(rank + 1) + 1)) - 1;
  }
};

/// Shared memory has what teams.h needs, a word for each bucket and a few more, and the splitters.
constexpr size_t kSplittersOffset = kTeamSharedBytes + (kMostBuckets + 4) * sizeof(int32_t);

PLUGSMITH_DEVICE int32_t* shared_words() {
  return reinterpret_cast<int32_t*>(shared_memory<char>() + kTeamSharedBytes);
}

/// Copies `read(0)` and on to shared memory, with all the loads in flight together. A barrier must follow.
template <class Item, class Read>
PLUGSMITH_DEVICE const Item* stage_splitters(int32_t count, const Read& read) {
  auto* staged = reinterpret_cast<Item*>(shared_memory<char>() + kSplittersOffset);
  Lanes<Item, kOwnBuckets> items{};
  PLUGSMITH_UNROLL
  for (int own = 0; own < kOwnBuckets; ++own) {
    if (const int32_t number = own * kSampleThreads + threadIdx.x; number < count) {
      items[own] = read(number);
    }
  }
  PLUGSMITH_UNROLL
  for (int own = 0; own < kOwnBuckets; ++own) {
    if (const int32_t number = own * kSampleThreads + threadIdx.x; number < count) {
      store(staged + number, items[own]);
    }
  }
  return staged;
}

/// Leaves each bucket's start in the shared words, and after those the end of the last. A barrier must follow.
template <class Item>
PLUGSMITH_DEVICE void find_starts(const SampledLine<Item>& line) {
  const int32_t first = static_cast<int32_t>(threadIdx.x) * kOwnBuckets;
  const auto counters = load_lanes<2 * kOwnBuckets>(&line.buckets->size + 2 * first, first <= line.splitters);
  int32_t own = 0;
  PLUGSMITH_UNROLL
  for (int bucket = 0; bucket < kOwnBuckets; ++bucket) {
    own += counters[2 * bucket];
  }
  int32_t end = line.splitters + sum_before(own);
  if (first == 0) {
    shared_words()[0] = end;
  }
  PLUGSMITH_UNROLL
  for (int bucket = 0; bucket < kOwnBuckets; ++bucket) {
    end += counters[2 * bucket];
    shared_words()[first + bucket + 1] = end;
  }
}

/// Sorts the sample into the tree, and clears the counters. A short line gets its result instead.
template <class Order, class Item>
__global__ void __launch_bounds__(kSampleThreads, 2) splitters_kernel(const Order order, const SampleSort<Item> sort) {
  pdl_wait();
  const SampledLine<Item> line(sort);
  if (line.part * kSplittersAtOnce >= line.splitters) {
    return;
  }
  const Item* sample = stage_splitters<Item>(line.splitters, [&](int32_t number) { return line.sample(number); });
  if (line.part == 0 && line.has_buckets()) {
    for (int32_t bucket = threadIdx.x; bucket <= line.splitters; bucket += kSampleThreads) {
      line.buckets[bucket] = {0, 0};
    }
  }
  const int own = static_cast<int>(threadIdx.x) % kSplittersAtOnce;
  int32_t* rank = shared_words() + own;
  for (int32_t first = line.part * kSplittersAtOnce; first < line.splitters;
       first += sort.parts.value() * kSplittersAtOnce) {
    if (threadIdx.x < kSplittersAtOnce) {
      *rank = 0;
    }
    __syncthreads();
    const Item item = load<Item>(sample + lesser(first + own, line.splitters - 1));
    int32_t before = 0;
    PLUGSMITH_UNROLL_BY(8)
    for (int32_t other = threadIdx.x / kSplittersAtOnce; other < line.splitters;
         other += kSampleThreads / kSplittersAtOnce) {
      before += order.before(line.index, load<Item>(sample + other), item) ? 1 : 0;
    }
    atomic_add(rank, before);
    __syncthreads();
    if (threadIdx.x < kSplittersAtOnce && first + own < line.splitters) {
      if (line.has_buckets()) {
        store(line.to + line.node_of(*rank), item);
      } else {
        sort.put(line.index, *rank, item);
      }
    }
  }
}

/// Finds the bucket of each item that is no splitter. The first launch counts them, and the second places them.
template <class Order, class Item>
__global__ void __launch_bounds__(kSampleThreads, 2)
    buckets_kernel(const Order order, const SampleSort<Item> sort, bool places) {
  pdl_wait();
  const SampledLine<Item> line(sort);
  if (!line.has_buckets() || line.part * kSampleThreads >= line.length) {
    return;
  }
  int32_t at = line.part * kSampleThreads + static_cast<int32_t>(threadIdx.x);
  Item next = load<Item>(line.from + lesser(at, line.length - 1));
  const Item* tree = stage_splitters<Item>(line.splitters, [&](int32_t node) { return load<Item>(line.to + node); });
  if (places) {
    find_starts(line);
  }
  __syncthreads();
  while (at < line.length) {
    const Item item = next;
    at += sort.parts.value() * kSampleThreads;
    next = at < line.length ? load<Item>(line.from + at) : item;
    int32_t node = 0;
    bool is_splitter = false;
    for (int level = 0; level < line.levels; ++level) {
      const Item splitter = load<Item>(tree + node);
      is_splitter |= splitter.position == item.position;
      node = 2 * node + (order.before(line.index, splitter, item) ? 2 : 1);
    }
    const int32_t bucket = node - line.splitters;
    if (!is_splitter && places) {
      store(line.to + shared_words()[bucket] + atomic_add(&line.buckets[bucket].placed, 1), item);
    } else if (!is_splitter) {
      atomic_add(&line.buckets[bucket].size, 1);
    }
  }
}

/// How many of a bucket's items come before one of them. It reads only their keys, unless the item's own is repeated.
template <class Order, class Item>
PLUGSMITH_DEVICE int32_t rank_in_bucket(const Order& order, const SampledLine<Item>& line, int32_t begin, int32_t end,
                                        const Item& item) {
  begin += static_cast<int32_t>(threadIdx.x % kRankTeam);
  int32_t before = 0;
  int32_t equal = 0;
  PLUGSMITH_UNROLL_BY(8)
  for (int32_t other = begin; other < end; other += kRankTeam) {
    const auto key = line.to[other].key;
    before += key < item.key ? 1 : 0;
    equal += key == item.key ? 1 : 0;
  }
  if (team_reduce<Sum>(equal, kRankTeam) > 1) {
    before = 0;
    PLUGSMITH_UNROLL_BY(8)
    for (int32_t other = begin; other < end; other += kRankTeam) {
      before += order.before(line.index, load<Item>(line.to + other), item) ? 1 : 0;
    }
  }
  return team_reduce<Sum>(before, kRankTeam);
}

/// Before bucket b come b splitters and the earlier buckets. Splitter b follows it.
template <class Order, class Item>
__global__ void __launch_bounds__(kSampleThreads, 2) ranks_kernel(const Order order, const SampleSort<Item> sort) {
  constexpr int kSpan = kSampleThreads / kRankTeam;
  pdl_wait();
  const SampledLine<Item> line(sort);
  if (!line.has_buckets() || line.part * kSpan >= line.length) {
    return;
  }
  find_starts(line);
  __syncthreads();
  const int32_t* starts = shared_words();
  for (int32_t first = line.part * kSpan; first < line.length; first += sort.parts.value() * kSpan) {
    const int32_t own = first + static_cast<int32_t>(threadIdx.x / kRankTeam);
    const int32_t at = lesser(own, line.length - 1);
    const bool is_splitter = at < line.splitters;
    const Item item = load<Item>(line.to + (is_splitter ? line.node_of(at) : at));
    int32_t bucket = 0;
    for (int32_t step = 1 << (line.levels - 1); step > 0; step /= 2) {
      bucket += starts[bucket + step] <= at ? step : 0;
    }
    const int32_t earlier = (is_splitter ? starts[at + 1] + at : starts[bucket] + bucket) - line.splitters;
    const int32_t end = !is_splitter && earlier < sort.count ? starts[bucket + 1] : 0;
    const int32_t rank = earlier + rank_in_bucket(order, line, starts[bucket], end, item);
    if (threadIdx.x % kRankTeam == 0 && own < line.length) {
      sort.put(line.index, rank, item);
    }
  }
}

/// Gives the positions of each line's first items. The grids suit lines of `expected`.
template <class Order, class Item>
Status sample_sort(Stream stream, const Order& order, SampleSort<Item> sort, int64_t lines, int64_t expected) {
  const int64_t multiprocessors = device_limits().multiprocessors;
  const size_t bytes = kSplittersOffset + (sizeof(Item) << tree_levels(sort.room));
  const int64_t sample_parts = (1 << tree_levels(expected)) / kSplittersAtOnce;
  sort.parts = Radix<int32_t>(std::min(sample_parts, divide_up(multiprocessors, lines)));
  PLUGSMITH_TRY(launch_with_pdl(splitters_kernel<Order, Item>, {lines * sort.parts.value(), kSampleThreads, bytes},
                                stream, order, sort));
  sort.parts = Radix<int32_t>(std::min(divide_up(expected, kSampleThreads), divide_up(multiprocessors, lines)));
  for (const bool places : {false, true}) {
    PLUGSMITH_TRY(launch_with_pdl(buckets_kernel<Order, Item>, {lines * sort.parts.value(), kSampleThreads, bytes},
                                  stream, order, sort, places));
  }
  sort.parts = Radix<int32_t>(sort.parts.value() * kRankTeam);
  return launch_with_pdl(ranks_kernel<Order, Item>, {lines * sort.parts.value(), kSampleThreads, kSplittersOffset},
                         stream, order, sort);
}

}  // namespace plugsmith::detail

// The skeleton for independent items: elementwise work, gathers, scatters and short reductions.
//
//   template <class Index, int kWidth>
//   struct Body {
//     static constexpr int kRepeats;              items per thread
//     static constexpr bool kRepeatsShareItem;
//     explicit Body(const Problem&);
//     static int64_t items(const Problem&);
//     static bool fits(const Problem&);           whether this width is possible; only asked above 1
//     auto operator()(Index item) const;          reads and computes, and returns a function that writes
//   };
//
// With kRepeatsShareItem, the operator takes `(Index item, int repeat)`: a thread's repeats are parts of one item, and
// the compiler shares what they have in common.
//
// A thread reads all of its items before it writes any, so that their loads are in flight together.
#pragma once

#include <utility>

#include "plugsmith/device/atomic.h"
#include "plugsmith/kernels/chain.h"
#include "plugsmith/kernels/functions.h"
#include "plugsmith/kernels/lanes.h"

namespace plugsmith {

constexpr int kMapThreads = 256;

namespace detail {

template <class Body>
constexpr int kItemsOfBlock = (Body::kRepeatsShareItem ? 1 : Body::kRepeats) * kMapThreads;

template <class Body, class Index>
PLUGSMITH_DEVICE auto read_repeat(const Body& body, Index item, int repeat) {
  if constexpr (Body::kRepeatsShareItem) {
    return body(item, repeat);
  } else {
    return body(item + repeat * kMapThreads);
  }
}

template <int Repeat, class Body, class Index>
PLUGSMITH_DEVICE void map_items(const Body& body, Index item) {
  const auto write = read_repeat(body, item, Repeat);
  if constexpr (Repeat + 1 < Body::kRepeats) {
    map_items<Repeat + 1>(body, item);
  }
  write();
}

template <class Body, class Index>
__global__ void __launch_bounds__(kMapThreads) map_kernel(const Body body, Index begin, Index end) {
  pdl_wait_and_trigger();
  constexpr int kSpan = kItemsOfBlock<Body>;
  const Index first = begin + static_cast<Index>(blockIdx.x) * kSpan + static_cast<Index>(threadIdx.x);
  if (first + (kSpan - kMapThreads) < end) {
    map_items<0>(body, first);
  } else if constexpr (kSpan > kMapThreads) {
    PLUGSMITH_NO_UNROLL
    for (Index item = first; item < end; item += kMapThreads) {
      body(item)();
    }
  }
}

template <class Body, class Index>
__global__ void __launch_bounds__(kMapThreads) rare_map_kernel(const Body body, int64_t items) {
  pdl_wait_and_trigger();
  if (body.wanted()) {
    for (int64_t item = blockIdx.x * kMapThreads + threadIdx.x; item < items; item += gridDim.x * kMapThreads) {
      body(static_cast<Index>(item))();
    }
  }
}

template <class Body, class Index, class Problem>
Status map_from(int64_t begin, const Problem& problem) {
  const int64_t end = std::max(Body::items(problem), begin);
  return launch_with_pdl(map_kernel<Body, Index>, {divide_up(end - begin, kItemsOfBlock<Body>), kMapThreads},
                         problem.stream, Body(problem), static_cast<Index>(begin), static_cast<Index>(end));
}

}  // namespace detail

/// Runs the body at `Width` if that fits, and else at 1. Over a single axis, the width may leave a tail.
template <template <class, int> class Body, class Index, int Width = 1, class Problem>
Status run_map(const Problem& problem) {
  int64_t done = 0;
  if constexpr (Width > 1) {
    if (Body<Index, Width>::fits(problem)) {
      PLUGSMITH_TRY((detail::map_from<Body<Index, Width>, Index>(0, problem)));
      done = Body<Index, Width>::items(problem) * Width;
    }
  }
  return detail::map_from<Body<Index, 1>, Index>(done, problem);
}

/// Runs a body whose `wanted()`, which it reads from device memory, is seldom true. The grid is small.
template <template <class, int> class Body, class Index, class Problem>
Status run_rare_map(const Problem& problem) {
  const int64_t items = Body<Index, 1>::items(problem);
  const int64_t blocks = std::min(divide_up(items, kMapThreads), resident_blocks(kMapThreads));
  return launch_with_pdl(detail::rare_map_kernel<Body<Index, 1>, Index>, {blocks, kMapThreads}, problem.stream,
                         Body<Index, 1>(problem), items);
}

/// `*address = Combine()(*address, value)`, for types of 32 or 64 bits.
template <class Combine, class T>
PLUGSMITH_DEVICE void combine_atomically(T* address, T value) {
  using Word = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;
  if constexpr (std::is_same_v<Combine, Sum> && std::is_floating_point_v<T>) {
    atomic_add(address, value);
  } else if constexpr (std::is_same_v<Combine, Sum>) {
    atomic_add(reinterpret_cast<Word*>(address), static_cast<Word>(value));
  } else {
    for (Word seen = bit_cast<Word>(*address), expected = ~seen; seen != expected;) {
      expected = seen;
      const Word desired = bit_cast<Word>(Combine()(bit_cast<T>(expected), value));
      seen =
          desired == expected ? expected : atomic_compare_exchange(reinterpret_cast<Word*>(address), expected, desired);
    }
  }
}

}  // namespace plugsmith

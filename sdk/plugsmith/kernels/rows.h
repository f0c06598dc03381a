// The skeleton for reductions along rows, and for what is then computed from them: softmax, normalisations.
//
//   template <class Index, int kWidth>
//   struct Body {
//     explicit Body(const Problem&);
//     static int64_t rows(const Problem&);
//     static int64_t items(const Problem&);       in a row; each has kWidth columns
//     static bool fits(const Problem&);           as in map.h
//     void operator()(const Row<Index, kWidth>&) const;
//   };
//
// A team of threads shares a row. It is as large as it must be to hold the row in registers, so memory is read once.
// `run_columns` is for rows that run across memory, such as the channels of a planar image. A block then takes
// neighbouring rows, and so do a warp's threads.
#pragma once

#include "plugsmith/kernels/chain.h"
#include "plugsmith/kernels/lanes.h"
#include "plugsmith/kernels/teams.h"

namespace plugsmith {

template <class Index>
struct Place {
  Index item;
  int slot;  ///< Where the thread keeps this item's values; -1 if the row is too long for that
};

template <class Index, int Width>
struct Row {
  static constexpr int kSlots = Width == 1 ? 16 : 4;

  Index index;
  Index items;  ///< The row's items, or 0 for a team beyond the last row
  int member;
  int team;
  bool leads;            ///< True for one thread of each real row
  int column_bits = -1;  ///< If the block's teams are interleaved, the bits of a thread's index that choose its team

  /// Calls `visit` with each Place that is this thread's.
  template <class Visit>
  PLUGSMITH_DEVICE void for_each(Visit visit) const {
    PLUGSMITH_UNROLL
    for (int slot = 0; slot < kSlots; ++slot) {
      if (member + slot * team < items) {
        visit(Place<Index>{member + slot * team, slot});
      }
    }
    for (Index item = member + kSlots * team; item < items; item += team) {
      visit(Place<Index>{item, -1});
    }
  }

  /// Computes `function(item)` for every slot at once. The result takes a Place, and recomputes what it could not keep.
  template <class Function>
  PLUGSMITH_DEVICE auto keep(Function function) const {
    Lanes<decltype(function(Index{})), kSlots> kept{};
    if (items > 0) {
      PLUGSMITH_UNROLL
      for (int slot = 0; slot < kSlots; ++slot) {
        kept[slot] = function(lesser<Index>(member + slot * team, items - 1));  // No branch, so the loads overlap.
      }
    }
    return [=](Place<Index> place) { return place.slot < 0 ? function(place.item) : kept[place.slot]; };
  }

  template <class Combine, class T>
  PLUGSMITH_DEVICE T reduce(Combine /*combine*/, T value) const {
    return column_bits >= 0 ? column_reduce<Combine>(value, column_bits) : team_reduce<Combine>(value, team);
  }
};

namespace detail {

constexpr int kLargestTeam = 512;

template <class Body, class Index, int Width>
__global__ void __launch_bounds__(kLargestTeam) rows_kernel(const Body body, Index rows, Index items, int team_bits) {
  pdl_wait_and_trigger();
  const int team = 1 << team_bits;
  const int member = static_cast<int>(threadIdx.x) & (team - 1);
  const Index row = static_cast<Index>(blockIdx.x) * (blockDim.x >> team_bits) + (threadIdx.x >> team_bits);
  const bool real = row < rows;
  body(Row<Index, Width>{real ? row : rows - 1, real ? items : 0, member, team, real && member == 0});
}

constexpr int kLargestColumnBlock = 1024;

template <class Body, class Index>
__global__ void __launch_bounds__(kLargestColumnBlock)
    columns_kernel(const Body body, Index rows, Index items, int column_bits) {
  pdl_wait_and_trigger();
  const int columns = 1 << column_bits;
  const auto member = static_cast<int>(threadIdx.x >> column_bits);
  const Index row = static_cast<Index>(blockIdx.x) * columns + (static_cast<int>(threadIdx.x) & (columns - 1));
  const bool real = row < rows;
  body(Row<Index, 1>{real ? row : rows - 1, real ? items : 0, member, static_cast<int>(blockDim.x >> column_bits),
                     real && member == 0, column_bits});
}

template <class Body, class Index, int Width, class Problem>
Status rows_at_width(const Problem& problem) {
  const int64_t rows = Body::rows(problem);
  const int64_t items = Body::items(problem);
  const int team = power_of_two(divide_up(items, Row<Index, Width>::kSlots), 1, kLargestTeam);
  const int threads = team > kWarpSize ? team : power_of_two(rows * team, kWarpSize, 128);
  return launch_with_pdl(rows_kernel<Body, Index, Width>, {divide_up(rows, threads / team), threads, kTeamSharedBytes},
                         problem.stream, Body(problem), static_cast<Index>(rows), static_cast<Index>(items),
                         __builtin_ctz(team));
}

}  // namespace detail

template <template <class, int> class Body, class Index, int Width = 1, class Problem>
Status run_rows(const Problem& problem) {
  if constexpr (Width > 1) {
    if (Body<Index, Width>::fits(problem)) {
      return detail::rows_at_width<Body<Index, Width>, Index, Width>(problem);
    }
  }
  return detail::rows_at_width<Body<Index, 1>, Index, 1>(problem);
}

/// A block has a warp's width of columns, and as few as 8 where they are long.
template <template <class, int> class Body, class Index, class Problem>
Status run_columns(const Problem& problem) {
  constexpr int kFewestColumns = 8;
  constexpr int kFewestThreads = 128;
  const int64_t rows = Body<Index, 1>::rows(problem);
  const int64_t items = Body<Index, 1>::items(problem);
  const int64_t team =
      std::clamp<int64_t>(divide_up(items, Row<Index, 1>::kSlots), 1, detail::kLargestColumnBlock / kFewestColumns);
  const int rounded = power_of_two(team, 1, detail::kLargestColumnBlock);
  const int columns = std::clamp(rounded * kWarpSize, kFewestThreads, detail::kLargestColumnBlock) / rounded;
  const auto threads = static_cast<int>(divide_up(team * columns, kWarpSize) * kWarpSize);
  return launch_with_pdl(detail::columns_kernel<Body<Index, 1>, Index>,
                         {divide_up(rows, columns), threads, threads * sizeof(int64_t)}, problem.stream,
                         Body<Index, 1>(problem), static_cast<Index>(rows), static_cast<Index>(items),
                         __builtin_ctz(columns));
}

}  // namespace plugsmith

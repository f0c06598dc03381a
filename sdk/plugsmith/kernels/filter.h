// The skeleton for a separable filter whose weights differ from place to place, as in antialiased resizing.
//
//   pixels(plane, y, x)             the input
//   first(place)                    for each axis, where an output's window begins. It never falls as `place` grows
//   weight(tap, place)              and the window's weights
//   result(plane, row, column, sum)
//
// A tap beyond an edge reads the edge, and one whose weight is 0 is left out.
//
// A block makes a tile of a few rows. It first filters down the input's columns, into shared memory: a thread reads an
// element once for four rows. Then each thread filters along the tile's rows, for one output column.
#pragma once

#include "plugsmith/device/warp.h"
#include "plugsmith/kernels/chain.h"
#include "plugsmith/kernels/lanes.h"

namespace plugsmith {
namespace detail {

constexpr int kFilterThreads = 64;
constexpr int kFilterBlocks = 12;  // For each multiprocessor, which leaves a thread 80 registers
constexpr int kColumnsOfThread = 4;
constexpr int kLinesInFlight = 4;
constexpr int kFilterSpan = kFilterThreads * kColumnsOfThread;  // The input's columns that a block takes at once

// A tile's rows come in groups.
constexpr int kGroupRows = 4;
constexpr int kFilterGroups = 2;
constexpr int kFilterRows = kFilterGroups * kGroupRows;

/// A value for each row of a group.
using RowGroup = Vector<float, kGroupRows>;

struct FilterMemory {
  RowGroup filtered[kFilterGroups][kFilterSpan + kFilterSpan / 8];
  RowGroup weights[kFilterThreads];  ///< For each warp, what each of the input's next lines adds to the rows

  /// The gaps spread over the banks those columns that are a power of two apart.
  PLUGSMITH_DEVICE RowGroup& at(int group, int column) { return filtered[group][column + (column >> 3)]; }
};

template <class Index, class First, class Weight>
struct FilterAxis {
  First first;
  Weight weight;
  Index inputs;
  Index outputs;
  Index taps;

  /// The end of the taps of `count` outputs from `place` on.
  PLUGSMITH_DEVICE Index end_of(Index place, Index count) const {
    return first(lesser(place + count, outputs) - 1) + taps;
  }
  PLUGSMITH_DEVICE Index clamped(Index input) const { return lesser(greater(input, Index{0}), inputs - 1); }
};

/// The part of a tile that comes from `count` of the input's columns, from `left` on.
template <class Index, class Pixels, class Down, class Across>
struct FilterPart {
  const Pixels& pixels;
  const Down& down;
  const Across& across;
  FilterMemory& shared;
  Index plane;
  Index left;
  int count;

  PLUGSMITH_DEVICE RowGroup weights_of_line(Index y, Index top) const {
    RowGroup weights;
    PLUGSMITH_UNROLL
    for (int member = 0; member < kGroupRows; ++member) {
      const Index row = lesser(top + member, down.outputs - 1);
      const Index tap = y - down.first(row);
      weights[member] = tap >= 0 && tap < down.taps ? down.weight(tap, row) : 0;
    }
    return weights;
  }

  /// Adds some lines to the thread's sums, whose columns are a warp apart from `own` on.
  PLUGSMITH_DEVICE void add_lines(Index y, int own, const RowGroup* weights, RowGroup* sums) const {
    float values[kLinesInFlight][kColumnsOfThread];
    PLUGSMITH_UNROLL
    for (int line = 0; line < kLinesInFlight; ++line) {
      PLUGSMITH_UNROLL
      for (int column = 0; column < kColumnsOfThread; ++column) {
        values[line][column] = own + column * kWarpSize < count
                                   ? pixels(plane, down.clamped(y + line), left + own + column * kWarpSize)
                                   : 0;
      }
    }
    PLUGSMITH_UNROLL
    for (int line = 0; line < kLinesInFlight; ++line) {
      const auto factors = load<RowGroup>(weights + line);
      PLUGSMITH_UNROLL
      for (int cell = 0; cell < kGroupRows * kColumnsOfThread; ++cell) {
        if (const float factor = factors[cell % kGroupRows]; factor != 0) {
          sums[cell / kGroupRows][cell % kGroupRows] += factor * values[line][cell / kGroupRows];
        }
      }
    }
  }

  /// Each warp takes neighbouring columns, and each of its threads finds the weights of one line.
  PLUGSMITH_DEVICE void filter_down(int group, Index top) const {
    const int warp_first = static_cast<int>(threadIdx.x) - lane_index();
    const int own = warp_first * kColumnsOfThread + lane_index();
    if (warp_first * kColumnsOfThread >= count || top >= down.outputs) {
      return;
    }
    RowGroup sums[kColumnsOfThread] = {};
    for (Index y = down.first(top), end = down.end_of(top, kGroupRows); y < end; y += kWarpSize) {
      sync_warp();
      store(shared.weights + threadIdx.x, weights_of_line(y + lane_index(), top));
      sync_warp();
      PLUGSMITH_NO_UNROLL
      for (int line = 0; line < lesser<Index>(end - y, kWarpSize); line += kLinesInFlight) {
        add_lines(y + line, own, shared.weights + warp_first + line, sums);
      }
    }
    PLUGSMITH_UNROLL
    for (int column = 0; column < kColumnsOfThread; ++column) {
      store(&shared.at(group, own + column * kWarpSize), sums[column]);
    }
  }

  PLUGSMITH_DEVICE void filter_across(Index column, RowGroup* sums) const {
    const Index first = across.first(column);
    for (Index tap = 0; tap < across.taps; ++tap) {
      const Index place = across.clamped(first + tap) - left;
      const float weight = across.weight(tap, column);
      if (place >= 0 && place < count && weight != 0) {
        PLUGSMITH_UNROLL
        for (int group = 0; group < kFilterGroups; ++group) {
          const auto values = load<RowGroup>(&shared.at(group, static_cast<int>(place)));
          PLUGSMITH_UNROLL
          for (int member = 0; member < kGroupRows; ++member) {
            sums[group][member] += weight * values[member];
          }
        }
      }
    }
  }
};

/// `width` is that of a tile.
template <class Index, class Pixels, class Down, class Across, class Result>
__global__ void __launch_bounds__(kFilterThreads, kFilterBlocks)
    filter_kernel(const Pixels pixels, const Down down, const Across across, const Result result, Radix<Index> bands,
                  Radix<Index> tiles, Index width) {
  pdl_wait_and_trigger();
  const auto block = static_cast<Index>(blockIdx.x);
  const Index plane = block / tiles / bands;
  const Index top = block / tiles % bands * kFilterRows;
  const Index first_column = block % tiles * width;
  const Index column = first_column + static_cast<Index>(threadIdx.x);
  const bool has_column = column < lesser(first_column + width, across.outputs);
  const Index end = across.clamped(across.end_of(first_column, width) - 1) + 1;
  RowGroup sums[kFilterGroups] = {};
  for (Index left = across.clamped(across.first(first_column)); left < end; left += kFilterSpan) {
    const FilterPart<Index, Pixels, Down, Across> part{pixels,
                                                       down,
                                                       across,
                                                       *shared_memory<FilterMemory>(),
                                                       plane,
                                                       left,
                                                       static_cast<int>(lesser<Index>(end - left, kFilterSpan))};
    __syncthreads();
    PLUGSMITH_NO_UNROLL
    for (int group = 0; group < kFilterGroups; ++group) {
      part.filter_down(group, top + group * kGroupRows);
    }
    __syncthreads();
    if (has_column) {
      part.filter_across(column, sums);
    }
  }
  PLUGSMITH_UNROLL
  for (int row = 0; row < kFilterRows; ++row) {
    if (has_column && top + row < down.outputs) {
      result(plane, top + row, column, sums[row / kGroupRows][row % kGroupRows]);
    }
  }
}

}  // namespace detail

/// From [planes, height, width] to [planes, rows, columns]. A tile is as wide as kFilterSpan allows.
template <class Index, class Pixels, class FirstLine, class LineWeight, class FirstColumn, class ColumnWeight,
          class Result>
Status run_filter(Stream stream, const Pixels& pixels, const FirstLine& first_line, const LineWeight& line_weight,
                  const FirstColumn& first_column, const ColumnWeight& column_weight, const Result& result,
                  int64_t planes, int64_t height, int64_t width, int64_t rows, int64_t columns, int64_t line_taps,
                  int64_t column_taps) {
  if (planes * rows * columns == 0) {
    return {};
  }
  const int64_t spare = std::max<int64_t>(detail::kFilterSpan - column_taps, detail::kFilterSpan / 2);
  const int64_t tile = std::clamp<int64_t>(spare * columns / width, 1, detail::kFilterThreads);
  const int64_t tiles = divide_up(columns, tile);
  const int64_t bands = divide_up(rows, detail::kFilterRows);
  const auto index = [](int64_t value) { return static_cast<Index>(value); };
  using Down = detail::FilterAxis<Index, FirstLine, LineWeight>;
  using Across = detail::FilterAxis<Index, FirstColumn, ColumnWeight>;
  return launch_with_pdl(detail::filter_kernel<Index, Pixels, Down, Across, Result>,
                         {planes * bands * tiles, detail::kFilterThreads, sizeof(detail::FilterMemory)}, stream, pixels,
                         Down{first_line, line_weight, index(height), index(rows), index(line_taps)},
                         Across{first_column, column_weight, index(width), index(columns), index(column_taps)}, result,
                         Radix<Index>(bands), Radix<Index>(tiles), index(tile));
}

}  // namespace plugsmith

// Which block has which tile of the output, and the epilogue that writes it.
#pragma once

#include "deform_conv/geometry.cuh"
#include "plugsmith/kernels/lanes.h"
#include "plugsmith/variants.h"

namespace plugsmith::deform_conv {

constexpr int kMostSplits = 16;

/// A block for each of the first `whole` tiles. The others would leave most of the GPU idle, so `splits` blocks share
/// the K of each (split-K), and a last kernel adds up their partial sums.
struct Schedule {
  int whole;
  int tail;
  Radix<int> splits{1};
  Radix<int> rows;  ///< The rows of a tile
  Radix<int> columns;
  Radix<int> row_tiles;
  Radix<int> column_tiles;

  /// The GPU holds a `wave` of blocks at once.
  Schedule(const Convolution& problem, const Geometry& geometry, int tile_rows, int tile_columns, int wave)
      : rows(tile_rows),
        columns(tile_columns),
        row_tiles(divide_up(geometry.rows, tile_rows)),
        column_tiles(divide_up(geometry.columns, tile_columns)) {
    constexpr int kFewestStages = 4;    // Of a split, which pays for finding its places and for its partial sums
    constexpr int kFewestToSplit = 12;  // With fewer stages, the last kernel costs more than is saved.
    const int tiles =
        geometry.bundles * divide_up(geometry.rows, tile_rows) * divide_up(geometry.columns, tile_columns);
    const auto room = static_cast<int>(lesser<int64_t>(wave, problem.partial_capacity / (tile_rows * tile_columns)));
    splits = Radix<int>(std::min({room / greater(tiles % wave, 1), geometry.stages() / kFewestStages, kMostSplits}));
    tail = splits.value() > 1 && geometry.stages() >= kFewestToSplit ? tiles % wave : 0;
    whole = tiles - tail;
  }

  PLUGSMITH_HOST_DEVICE int tasks() const { return whole + tail * splits.value(); }
};

template <class T>
struct Targets {
  const T* bias;
  T* output;
  float* partial_sums;  ///< [block, row, column]
  bool is_channel_last;
  float negative_slope;
  float lowest;  ///< What a negative sum is raised to, before the slope

  explicit Targets(const Convolution& problem)
      : bias(static_cast<const T*>(problem.bias)),
        output(static_cast<T*>(problem.output)),
        partial_sums(problem.partial_sums),
        is_channel_last(problem.is_channel_last),
        negative_slope(problem.negative_slope),
        lowest(negative_slope == 0 ? 0 : -INFINITY) {}

  /// A Relu gives 0 even for -Inf. A second condition for that would become a branch around each element.
  PLUGSMITH_DEVICE float activated(float sum) const {
    const float negative = negative_slope * fmaxf(sum, lowest);
    return sum < 0 ? negative : sum;
  }

  PLUGSMITH_DEVICE bool has_channels_last() const { return kHasChannelLast && sizeof(T) == 2 && is_channel_last; }
};

struct Tile {
  int bundle;
  int first_row;
  int first_column;

  PLUGSMITH_DEVICE Tile(const Schedule& schedule, int index)
      : bundle(index / schedule.row_tiles / schedule.column_tiles),
        first_row(index % schedule.row_tiles * schedule.rows.value()),
        first_column(index / schedule.row_tiles % schedule.column_tiles * schedule.columns.value()) {}

  /// Where one of its elements lies in the output.
  PLUGSMITH_DEVICE int64_t offset_of(const Geometry& geometry, int row, int column) const {
    const int image = (first_column + column) / geometry.image_pixels;
    const int64_t channel = (int64_t{image} * geometry.bundles + bundle) * geometry.rows + first_row + row;
    return channel * geometry.image_pixels.value() + (first_column + column) % geometry.image_pixels;
  }

  /// The same in a channel-last output.
  PLUGSMITH_DEVICE int64_t channel_last_offset_of(const Geometry& geometry, int row, int column) const {
    return (int64_t{first_column + column} * geometry.bundles + bundle) * geometry.rows + first_row + row;
  }

  template <class T>
  PLUGSMITH_DEVICE float bias_of(const Geometry& geometry, const T* bias, int row) const {
    const bool real = bias != nullptr && first_row + row < geometry.rows;
    return real ? static_cast<float>(load_read_only<T>(bias + bundle * geometry.rows + first_row + row)) : 0.0F;
  }
};

/// A tile, and the stages of it that one block multiplies.
struct Task {
  int part;  ///< Which partial sums are its own. It is negative for a whole tile.
  Tile tile;
  int begin;
  int end;

  PLUGSMITH_DEVICE Task(const Geometry& geometry, const Schedule& schedule, int index)
      : part(index - schedule.whole),
        tile(schedule, schedule.whole + (part < 0 ? part : part / schedule.splits)),
        begin(part < 0 ? 0 : part % schedule.splits * geometry.stages() / schedule.splits),
        end(part < 0 ? geometry.stages() : (part % schedule.splits + 1) * geometry.stages() / schedule.splits) {}
};

/// The accumulator is turned through shared memory as T, so that a warp writes along the pixels. This pitch, in
/// elements, spreads a band's rows over the banks.
template <class Tiling>
constexpr int kStagingPitch = Tiling::kColumns + 8;

/// A thread keeps to `Width` pixels, which are in one image. `staged(row)` gives a row of the tile.
template <int Width, class Tiling, class T, class Staged>
PLUGSMITH_DEVICE void write_rows(const Geometry& geometry, T* output, const Tile& tile, const Staged& staged) {
  constexpr int kRowThreads = Tiling::kColumns / Width;
  const int column = static_cast<int>(threadIdx.x % kRowThreads) * Width;
  if (tile.first_column + column < geometry.columns) {
    T* start = output + tile.offset_of(geometry, 0, column);
    const int rows = lesser(int{Tiling::kRows}, geometry.rows - tile.first_row);
    PLUGSMITH_UNROLL_BY(4)
    for (int row = static_cast<int>(threadIdx.x / kRowThreads); row < rows; row += Tiling::kThreads / kRowThreads) {
      store(advance<T, uint32_t>(start, row, geometry.image_pixels.value() * sizeof(T)),
            load<Vector<T, Width>>(staged(row) + column));
    }
  }
}

template <class Tiling, class T, class Staged>
PLUGSMITH_DEVICE void write_linear(const Geometry& geometry, T* output, const Tile& tile, const Staged& staged) {
  const auto fits = [&](int width) {
    return geometry.image_pixels.value() % width == 0 && is_aligned(output, width * sizeof(T));
  };
  if (fits(kPieceChannels<T>)) {
    write_rows<kPieceChannels<T>, Tiling>(geometry, output, tile, staged);
  } else if (fits(2)) {
    write_rows<2, Tiling>(geometry, output, tile, staged);
  } else {
    write_rows<1, Tiling>(geometry, output, tile, staged);
  }
}

/// For a channel-last output. A thread gathers `Width` channels of a pixel, and two neighbours fill a sector.
template <int Width, class Tiling, class T>
PLUGSMITH_DEVICE void write_columns(const Geometry& geometry, T* output, const Tile& tile, const T* staging) {
  const int rows = lesser(int{Tiling::kRows}, geometry.rows - tile.first_row);
  const int column = static_cast<int>(threadIdx.x / 2 % Tiling::kColumns);
  const int first = static_cast<int>(threadIdx.x / 2 / Tiling::kColumns * 2 + threadIdx.x % 2) * Width;
  static_assert(Tiling::kThreads % (2 * Tiling::kColumns) == 0);
  if (tile.first_column + column < geometry.columns) {
    T* start = output + tile.channel_last_offset_of(geometry, 0, column);
    for (int row = first; row < rows; row += Tiling::kThreads / Tiling::kColumns * Width) {
      Vector<T, Width> channels;
      PLUGSMITH_UNROLL
      for (int index = 0; index < Width; ++index) {
        channels[index] = staging[(row + index) * kStagingPitch<Tiling> + column];
      }
      store(start + row, channels);
    }
  }
}

template <class Tiling, class T, class Accumulator>
PLUGSMITH_DEVICE void write_output(const Geometry& geometry, const Targets<T>& targets, const Tile& tile,
                                   const Accumulator& accumulator) {
  const int lane = static_cast<int>(threadIdx.x % kWarpSize);
  T* staging = reinterpret_cast<T*>(shared_tiles());
  PLUGSMITH_UNROLL
  for (int band = 0; band < Accumulator::kBands; ++band) {
    const int row = accumulator.first_row(band) + lane / 4;
    const float bias = tile.bias_of(geometry, targets.bias, row);
    PLUGSMITH_UNROLL
    for (int across = 0; across < Accumulator::kAcross; ++across) {
      const float pair[] = {targets.activated(accumulator.pair(band, across)[0] + bias),
                            targets.activated(accumulator.pair(band, across)[1] + bias)};
      store(staging + row * kStagingPitch<Tiling> + accumulator.first_column() + across * 8 + lane % 4 * 2,
            narrowed<T, 2>(pair));
    }
  }
  __syncthreads();
  if (targets.has_channels_last() && geometry.rows % kPieceChannels<T> == 0) {
    write_columns<kPieceChannels<T>, Tiling>(geometry, targets.output, tile, staging);
  } else if (targets.has_channels_last()) {
    write_columns<1, Tiling>(geometry, targets.output, tile, staging);
  } else {
    write_linear<Tiling>(geometry, targets.output, tile,
                         [&](int row) { return staging + row * kStagingPitch<Tiling>; });
  }
}

template <class Tiling, class Accumulator>
PLUGSMITH_DEVICE void write_partial_sums(float* target, const Accumulator& accumulator) {
  const int lane = static_cast<int>(threadIdx.x % kWarpSize);
  PLUGSMITH_UNROLL
  for (int band = 0; band < Accumulator::kBands; ++band) {
    float* row = target + (accumulator.first_row(band) + lane / 4) * Tiling::kColumns + accumulator.first_column() +
                 lane % 4 * 2;
    PLUGSMITH_UNROLL
    for (int across = 0; across < Accumulator::kAcross; ++across) {
      store(row + 8 * across, accumulator.pair(band, across));
    }
  }
}

constexpr int kJoinThreads = 256;

/// A thread adds the partial sums of four neighbouring pixels, in a fixed order.
template <class T>
__global__ void __launch_bounds__(kJoinThreads)
    join_kernel(const Geometry geometry, const Schedule schedule, const Targets<T> targets) {
  const int element = 4 * static_cast<int>(blockIdx.x * kJoinThreads + threadIdx.x);
  const int index = element / schedule.columns / schedule.rows;
  const int row = element / schedule.columns % schedule.rows;
  const int column = element % schedule.columns;
  const int size = schedule.rows.value() * schedule.columns.value();
  const Tile tile(schedule, schedule.whole + index);
  pdl_wait_and_trigger();
  if (tile.first_row + row >= geometry.rows) {
    return;
  }
  const float bias = tile.bias_of(geometry, targets.bias, row);
  Vector<float, 4> totals{{bias, bias, bias, bias}};
  const float* source = targets.partial_sums + index * (schedule.splits.value() - 1) * size + element;
  PLUGSMITH_UNROLL_BY(4)
  for (int split = 0; split < schedule.splits.value(); ++split) {
    const auto part = load<Vector<float, 4>>(source + split * size);
    PLUGSMITH_UNROLL
    for (int own = 0; own < 4; ++own) {
      totals[own] += part[own];
    }
  }
  PLUGSMITH_UNROLL
  for (int own = 0; own < 4; ++own) {
    if (tile.first_column + column + own < geometry.columns) {
      const int64_t offset = targets.has_channels_last() ? tile.channel_last_offset_of(geometry, row, column + own)
                                                         : tile.offset_of(geometry, row, column + own);
      targets.output[offset] = T(targets.activated(totals[own]));
    }
  }
}

}  // namespace plugsmith::deform_conv

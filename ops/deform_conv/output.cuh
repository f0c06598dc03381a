// Which block has which tile of the output, and the epilogue that writes it.
#pragma once

#include "deform_conv/geometry.cuh"
#include "plugsmith/kernels/lanes.h"
#include "plugsmith/variants.h"

namespace plugsmith::deform_conv {

/// A block for each of the first `whole` tiles. The others would leave most of the GPU idle, so `splits` blocks share
/// the K of each (split-K), and a last kernel adds up their partial sums.
struct Schedule {
  int whole;
  Radix<int> splits;
  Radix<int> rows;  ///< The rows of a tile
  Radix<int> columns;
  Radix<int> row_tiles;
  Radix<int> column_tiles;
};

template <class T>
struct Targets {
  const T* bias;
  T* output;
  float* partial_sums;  ///< [block, row, column]
  bool is_channel_last;
  float negative_slope;

  PLUGSMITH_DEVICE float activated(float sum) const {
    return sum < 0 ? (negative_slope == 0 ? 0 : negative_slope * sum) : sum;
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

/// The accumulator is turned through shared memory as T, so that a warp writes along the pixels. This pitch, in
/// elements, spreads a band's rows over the banks.
template <class Tiling>
constexpr int kStagingPitch = Tiling::kColumns + 8;

/// A thread keeps to `Width` pixels, which are in one image.
template <int Width, class Tiling, class T>
PLUGSMITH_DEVICE void write_rows(const Geometry& geometry, T* output, const Tile& tile, const T* staging) {
  constexpr int kRowThreads = Tiling::kColumns / Width;
  const int column = static_cast<int>(threadIdx.x % kRowThreads) * Width;
  if (tile.first_column + column < geometry.columns) {
    T* start = output + tile.offset_of(geometry, 0, column);
    const int rows = lesser(int{Tiling::kRows}, geometry.rows - tile.first_row);
    PLUGSMITH_UNROLL_BY(4)
    for (int row = static_cast<int>(threadIdx.x / kRowThreads); row < rows; row += Tiling::kThreads / kRowThreads) {
      store(advance<T, uint32_t>(start, row, geometry.image_pixels.value() * sizeof(T)),
            load<Vector<T, Width>>(staging + row * kStagingPitch<Tiling> + column));
    }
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
  const auto fits = [&](int width) {
    return geometry.image_pixels.value() % width == 0 && is_aligned(targets.output, width * sizeof(T));
  };
  if (targets.has_channels_last() && geometry.rows % kPieceChannels<T> == 0) {
    write_columns<kPieceChannels<T>, Tiling>(geometry, targets.output, tile, staging);
  } else if (targets.has_channels_last()) {
    write_columns<1, Tiling>(geometry, targets.output, tile, staging);
  } else if (fits(kPieceChannels<T>)) {
    write_rows<kPieceChannels<T>, Tiling>(geometry, targets.output, tile, staging);
  } else if (fits(2)) {
    write_rows<2, Tiling>(geometry, targets.output, tile, staging);
  } else {
    write_rows<1, Tiling>(geometry, targets.output, tile, staging);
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

// The kernel for averages over upright boxes, where a bin's weights are a product of one list of taps for each axis.
//
// A warp has a tile of 8 by 8 bins in a few channels. Its lanes are the four taps of each of a row's eight bins, so a
// load reads along one row of the features. It sums down the rows first, and across the four lanes once for each bin.
// The sums gather in shared memory, from where they can leave in whole sectors.
#pragma once

#include <cmath>

#include "plugsmith/kernels/lanes.h"
#include "roi_align/pass.cuh"

namespace plugsmith::roi_align {

constexpr int kSeparableThreads = 1024;
constexpr int kSeparableGroup = 8;
constexpr int kSlots = 4;  ///< The taps of a bin at a time. Each one's lane ends up with one of every four channels.
constexpr int kTileSide = kWarpSize / kSlots;

struct alignas(8) Tap {
  uint32_t texel;
  float weight;
};

/// A bin's taps on one axis. Each sample has two taps. Where samples are so close that they share texels, those are
/// listed once.
class Taps {
 public:
  PLUGSMITH_DEVICE Taps(const Axis& axis, int bin) : axis_(axis), start_(axis.start_of(bin)) {
    const float covered = fabsf(axis.bin) * (1 - axis.reciprocal) + 3;
    merges_ = covered < static_cast<float>(2 * axis.samples);
    count_ = merges_ ? static_cast<int>(covered) : 2 * axis.samples;
  }

  /// The same for every bin.
  PLUGSMITH_DEVICE int count() const { return count_; }

  /// One tap. Any beyond the count has no weight.
  PLUGSMITH_DEVICE Tap operator[](int index) const {
    const int first = merges_ ? 0 : index / 2;
    const int end = merges_ ? axis_.samples : lesser(first + 1, axis_.samples);
    const float lowest = start_ + axis_.offset_of(merges_ && axis_.bin < 0 ? end - 1 : first);
    const float texel = floorf(axis_.clamp(lowest)) + static_cast<float>(merges_ ? index : index % 2);
    float weight = 0;
    PLUGSMITH_NO_UNROLL
    for (int sample = first; sample < end; ++sample) {
      const float place = start_ + axis_.offset_of(sample);
      weight += axis_.reaches(place) ? fmaxf(1 - fabsf(axis_.clamp(place) - texel), 0) : 0;
    }
    return {static_cast<uint32_t>(axis_.clamp(texel)), weight * axis_.reciprocal};
  }

 private:
  const Axis& axis_;
  float start_;
  bool merges_;
  int count_;
};

/// Lane i of each four gets the sum of the four's `values[i]`.
PLUGSMITH_DEVICE float sum_across(const float (&values)[kSlots]) {
  const bool is_upper = (threadIdx.x & 2) != 0;
  const bool is_odd = (threadIdx.x & 1) != 0;
  const float even = (is_upper ? values[2] : values[0]) + shuffle_xor(is_upper ? values[0] : values[2], 2);
  const float odd = (is_upper ? values[3] : values[1]) + shuffle_xor(is_upper ? values[1] : values[3], 2);
  return (is_odd ? odd : even) + shuffle_xor(is_odd ? even : odd, 1);
}

constexpr size_t kCounterBytes = 16;  ///< Shared memory starts with the block's next item.

/// A warp's shared memory, for tiles of at most `area` bins: the taps of its rows, and then its sums.
PLUGSMITH_HOST_DEVICE int warp_shared_bytes(int area) {
  return static_cast<int>(kWarpSize * sizeof(Tap) + kSeparableGroup * sizeof(float) * area);
}

/// A warp's bins, and their sums as [channel, row, column].
struct Tile {
  int top;
  int left;
  int height;
  int width;
  int channels;
  float* sums;
  int lane;

  PLUGSMITH_DEVICE int area() const { return height * width; }
  PLUGSMITH_DEVICE bool has_lane() const { return lane / kSlots < width; }

  /// The lane's sum in the first row of its first channel.
  PLUGSMITH_DEVICE float* own_sum() const { return sums + lane % kSlots * area() + lane / kSlots; }
};

/// The lane's own tap along the rows of the features.
template <class T>
struct Column {
  const T* start;   ///< In the first row of the first channel
  uint32_t texels;  ///< The step from one channel to the next
  float weight;
};

/// Sums the first `TapCount` of the taps in `rows` for each row of bins. Unless `is_first`, that adds to earlier sums.
/// It gives the total of the lane's sums. See sum_tile for `IsPlain`.
template <int TapCount, bool IsPlain, class T>
PLUGSMITH_DEVICE float add_rows(const Tile& tile, const Column<T>& column, const Tap* rows, bool is_first) {
  float total = 0;
  float* own = tile.own_sum();
  PLUGSMITH_NO_UNROLL
  for (int row = 0; row < tile.height; ++row, own += tile.width) {
    float weights[TapCount];
    T values[kSeparableGroup][TapCount];
    PLUGSMITH_UNROLL
    for (int index = 0; index < TapCount; ++index) {
      const Tap tap = load<Vector<Tap, 2>>(rows + row * kSlots + index / 2 * 2)[index % 2];
      const T* place = advance(column.start, tap.texel);
      weights[index] = tap.weight * column.weight;
      values[0][index] = load<T>(place);
      PLUGSMITH_UNROLL
      for (int channel = 1; channel < kSeparableGroup; ++channel) {
        const uint32_t real = IsPlain ? channel : lesser(channel, tile.channels - 1);
        values[channel][index] = load<T>(advance<const T, uint32_t>(place, column.texels, real * sizeof(T)));
      }
    }
    sync_warp();  // The compiler would otherwise save registers by waiting for a few loads at a time.
    PLUGSMITH_UNROLL
    for (int first = 0; first < kSeparableGroup; first += kSlots) {
      float sums[kSlots] = {};
      PLUGSMITH_UNROLL
      for (int index = 0; index < TapCount * kSlots; ++index) {
        if (const float weight = weights[index / kSlots]; IsPlain || weight != 0) {
          sums[index % kSlots] += weight * static_cast<float>(values[first + index % kSlots][index / kSlots]);
        }
      }
      float sum = sum_across(sums);
      total += sum;
      if (tile.has_lane() && !is_first) {
        sum += own[first * tile.area()];
      }
      if (tile.has_lane()) {
        own[first * tile.area()] = sum;
      }
    }
  }
  return total;
}

/// Fills the tile's sums, and gives false if one may be NaN. `plane` is the first channel, and `rows` has room for a
/// tap for each lane.
///
/// The plain version needs a whole group of channels, and multiplies every tap by its weight. An infinite texel can
/// then put NaN in a bin through a tap that is not in use. The other version skips such taps, and reads the last
/// channel again for those beyond it.
template <bool IsPlain, class T>
PLUGSMITH_DEVICE bool sum_tile(const Tile& tile, const Region& region, const T* plane, Tap* rows) {
  const int slot = tile.lane % kSlots;
  const Taps down(region.y, tile.top + lesser(tile.lane / kSlots, tile.height - 1));
  const Taps across(region.x, tile.left + lesser(tile.lane / kSlots, tile.width - 1));
  float total = 0;
  for (int row_tap = 0; row_tap < down.count(); row_tap += kSlots) {
    const Tap row = down[row_tap + slot];
    sync_warp();
    store(rows + tile.lane, Tap{row.texel * region.x.extent, row.weight});
    sync_warp();
    for (int column_tap = 0; column_tap < across.count(); column_tap += kSlots) {
      const Tap tap = across[column_tap + slot];
      const Column<T> column{advance(plane, tap.texel), region.texels(), tap.weight};
      const bool is_first = row_tap + column_tap == 0;
      total += IsPlain && down.count() - row_tap <= kSlots / 2
                   ? add_rows<kSlots / 2, true>(tile, column, rows, is_first)
                   : add_rows<kSlots, IsPlain>(tile, column, rows, is_first);
    }
  }
  return ballot(std::isnan(total)) == 0;
}

/// `output` is the first bin of the tile's first channel. A tile that has all the bins is one run of memory.
template <class T>
PLUGSMITH_DEVICE void write_tile(const Pass<T>& pass, const Tile& tile, T* output) {
  constexpr int kWidth = 4;
  const int lane = tile.lane;
  if (pass.parts.value() == 1 && tile.channels % kWidth == 0 && is_aligned(output, kWidth * sizeof(T))) {
    PLUGSMITH_UNROLL
    for (int first = 0; first < kSeparableGroup * kTileSide * kTileSide; first += kWidth * kWarpSize) {
      if (const int bin = first + kWidth * lane; bin < tile.channels * tile.area()) {
        store_once(output + bin, narrowed<T, kWidth>(load_lanes<kWidth>(tile.sums + bin).values));
      }
    }
    return;
  }
  PLUGSMITH_UNROLL
  for (int first = 0; first < kSeparableGroup; first += kSlots) {
    if (const int channel = first + lane % kSlots; channel < tile.channels && tile.has_lane()) {
      T* own =
          output + int64_t{channel} * (pass.height * pass.width) + tile.top * pass.width + tile.left + lane / kSlots;
      float sums[kTileSide];
      PLUGSMITH_UNROLL
      for (int row = 0; row < kTileSide; ++row) {
        sums[row] = load_if(row < tile.height, tile.own_sum(), first * tile.area() + row * tile.width);
      }
      PLUGSMITH_UNROLL
      for (int row = 0; row < kTileSide; ++row) {
        if (row < tile.height) {
          store_once(advance<T, uint32_t>(own, pass.width, row * sizeof(T)), static_cast<T>(sums[row]));
        }
      }
    }
  }
}

/// Warps take the block's items in order. With fixed shares they would drift apart, and share less of the cache.
PLUGSMITH_DEVICE int32_t take_item(int32_t* next) {
  return shuffle(threadIdx.x % kWarpSize == 0 ? atomic_add(next, 1) : 0, 0);
}

/// A part is a tile.
template <class T>
__global__ void __launch_bounds__(kSeparableThreads, 1)
    separable_kernel(const Pass<T> pass, Radix<int32_t> tiles_across, int warp_bytes) {
  const int lane = static_cast<int>(threadIdx.x % kWarpSize);
  const int warp = uniform_warp_index();
  int32_t* next = shared_memory<int32_t>();
  Tap* rows = reinterpret_cast<Tap*>(shared_memory<char>() + kCounterBytes + warp * warp_bytes);
  if (threadIdx.x == 0) {
    *next = pass.begin() + static_cast<int32_t>(blockDim.x / kWarpSize);
  }
  __syncthreads();
  pdl_wait();
  for (int32_t index = pass.begin() + warp; index < pass.end(); index = take_item(next)) {
    const auto item = pass.item(index);
    const Region& region = item.region;
    const int top = item.part / tiles_across * kTileSide;
    const int left = item.part % tiles_across * kTileSide;
    const Tile tile{top,
                    left,
                    lesser(pass.height - top, kTileSide),
                    lesser(pass.width - left, kTileSide),
                    lesser(pass.channels - item.channel, kSeparableGroup),
                    reinterpret_cast<float*>(rows + kWarpSize),
                    lane};
    const T* plane = pass.plane(region, item.channel);
    if (region.y.samples == 0) {
      sync_warp();
      for (int bin = lane; bin < tile.channels * tile.area(); bin += kWarpSize) {
        tile.sums[bin] = 0;
      }
    } else if (tile.channels < kSeparableGroup || !sum_tile<true>(tile, region, plane, rows)) {
      sum_tile<false>(tile, region, plane, rows);
    }
    sync_warp();
    write_tile(pass, tile, pass.bins(region, item.channel));
  }
}

}  // namespace plugsmith::roi_align

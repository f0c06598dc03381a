// The kernel for averages over upright boxes, where a bin's weights are a product of one list of taps for each axis.
//
// A warp has a tile of 8 by 8 bins in four channels. Its lanes are the four taps of each of a row's eight bins, so a
// load reads along one row of the features. It sums down the rows first, and across the four lanes once for each bin.
#pragma once

#include "roi_align/pass.cuh"

namespace plugsmith::roi_align {

constexpr int kSlots = kGroup;  ///< The taps of a bin at a time. Each one's lane ends up with one channel.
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

/// Adds the first `TapCount` of the taps in `rows` to each row of bins. Each of `columns` is at the lane's own tap.
template <int TapCount, class T>
PLUGSMITH_DEVICE void add_rows(const T* const (&columns)[kGroup], float column_weight, const Tap* rows, int height,
                               float (&bins)[kTileSide]) {
  constexpr int kRows = kSlots / TapCount;  // Of bins, whose loads are all in flight together
  PLUGSMITH_UNROLL
  for (int top = 0; top < kTileSide; top += kRows) {
    if (top < height) {
      T values[kRows][TapCount][kSlots];
      float weights[kRows][TapCount];
      PLUGSMITH_UNROLL
      for (int index = 0; index < kRows * TapCount; ++index) {
        const int row = index / TapCount;
        const int tap = index % TapCount;
        const Tap own = load<Vector<Tap, 2>>(rows + (top + row) * kSlots + tap / 2 * 2)[tap % 2];
        weights[row][tap] = own.weight * column_weight;
        PLUGSMITH_UNROLL
        for (int channel = 0; channel < kSlots; ++channel) {
          values[row][tap][channel] = read_texel(columns[channel], own.texel);
        }
      }
      sync_warp();  // The compiler would otherwise save registers by waiting for a few loads at a time.
      PLUGSMITH_UNROLL
      for (int row = 0; row < kRows; ++row) {
        float sums[kSlots] = {};
        PLUGSMITH_UNROLL
        for (int index = 0; index < TapCount * kSlots; ++index) {
          // An infinite texel must not reach a bin through a tap that is not in use.
          if (const float weight = weights[row][index / kSlots]; weight != 0) {
            sums[index % kSlots] += weight * static_cast<float>(values[row][index / kSlots][index % kSlots]);
          }
        }
        bins[top + row] += sum_across(sums);
      }
    }
  }
}

/// A part is a tile.
template <class T>
__global__ void __launch_bounds__(kPoolThreads, 1) separable_kernel(const Pass<T> pass, Radix<int32_t> tiles_across) {
  const int lane = static_cast<int>(threadIdx.x % kWarpSize);
  const int warp = uniform_warp_index();
  const int slot = lane % kSlots;
  Tap* rows = shared_memory<Tap>() + threadIdx.x - lane;
  pdl_wait();
  // A smaller block has a warp for each item. With a constant step, what the warp shares stays in uniform registers.
  for (int32_t index = pass.begin() + warp; index < pass.end(); index += kPoolThreads / kWarpSize) {
    const auto item = pass.item(index);
    const Region& region = item.region;
    const int top = item.part / tiles_across * kTileSide;
    const int column = item.part % tiles_across * kTileSide + lane / kSlots;
    const Taps down(region.y, lesser(top + lane / kSlots, pass.height - 1));
    const Taps across(region.x, lesser(column, pass.width - 1));
    float bins[kTileSide] = {};
    for (int row_tap = 0; row_tap < down.count(); row_tap += kSlots) {
      const Tap row = down[row_tap + slot];
      sync_warp();
      store(rows + lane, Tap{row.texel * region.x.extent, row.weight});
      sync_warp();
      for (int column_tap = 0; column_tap < across.count(); column_tap += kSlots) {
        const Tap tap = across[column_tap + slot];
        const T* columns[kSlots];
        PLUGSMITH_UNROLL
        for (int channel = 0; channel < kSlots; ++channel) {
          columns[channel] = pass.plane(region, item.channel + channel) + tap.texel;
        }
        if (down.count() - row_tap > kSlots / 2) {
          add_rows<kSlots>(columns, tap.weight, rows, pass.height - top, bins);
        } else {
          add_rows<kSlots / 2>(columns, tap.weight, rows, pass.height - top, bins);
        }
      }
    }
    if (column < pass.width && item.channel + slot < pass.channels) {
      T* output = pass.bins(region, item.channel + slot) + top * pass.width + column;
      PLUGSMITH_UNROLL
      for (int row = 0; row < kTileSide; ++row) {
        if (top + row < pass.height) {
          output[row * pass.width] = static_cast<T>(bins[row]);
        }
      }
    }
  }
}

}  // namespace plugsmith::roi_align

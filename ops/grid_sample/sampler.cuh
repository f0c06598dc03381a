// What grid sampling means: from a pixel's grid entry to a position in texels, and from that to weighted taps.
// The kernels share all of this, and differ only in where they keep the texels.
#pragma once

#include <cstdint>

#include "grid_sample/problem.h"
#include "plugsmith/device.h"

namespace plugsmith::grid_sample {

constexpr int kMostBlocksInY = 65535;

/// The offset of a tap that lies in the zero padding. Real offsets are smaller, and three of these do not overflow, so
/// a sum over the axes is at least this exactly when the tap is outside on any of them.
template <class Index>
constexpr Index kOutside = Index{1} << (8 * sizeof(Index) - 2);

template <Mode M>
constexpr int kTapsPerAxis = M == Mode::kNearest ? 1 : (M == Mode::kLinear ? 2 : 4);

template <int Rank, Mode M>
constexpr int kTaps = 1 << (Rank * (kTapsPerAxis<M> / 2));

template <class V, bool Once>
PLUGSMITH_DEVICE V read_input(const void* address) {
  return Once ? load_once<V>(address) : load_read_only<V>(address);
}

/// A grid entry as loaded. Decoding is a separate step, so that a kernel can load ahead without waiting for the data.
template <int Rank>
struct Entry {
  uint32_t bits[Rank];
};

/// The entries of two neighbouring pixels, as loaded. 16-bit coordinates fill only the first two words.
using EntryPair = Vector<uint32_t, 4>;

/// A position in texels, x first.
template <int Rank>
struct Position {
  float at[Rank];
};

/// One axis of the input.
struct Axis {
  int size;
  float scale, offset;           ///< position = (coordinate + 1) * scale + offset
  float period, inverse_period;  ///< The reflection's period. Its first mirror is at `offset`.
  float low, high;               ///< The position is clamped to these, beyond which the result no longer changes.

  Axis() = default;
  Axis(int64_t extent, const Options& options) : size(static_cast<int>(extent)) {
    const auto last = static_cast<float>(extent - 1);
    const float span = options.align_corners ? last : static_cast<float>(extent);
    scale = span / 2;
    offset = options.align_corners ? 0.0F : -0.5F;
    period = 2 * span;
    inverse_period = span > 0 ? 1 / period : 0;
    // Cubic taps reach two texels, and are padded one by one; the others are padded by moving the position.
    const bool cubic = options.mode == Mode::kCubic;
    float margin = options.padding == Padding::kZeros || cubic ? 3 : 0;
    if (options.padding == Padding::kReflection) {
      margin = cubic ? -offset : 0;
    }
    low = -margin;
    high = last + margin;
  }
};

template <int Rank, Mode M>
class Sampler {
 public:
  explicit Sampler(const Problem& problem)
      : grid_(static_cast<const char*>(problem.grid)),
        grid_type_(problem.grid_type),
        range_(problem.options.grid_range),
        padding_(problem.options.padding),
        edge_repeats_(problem.options.align_corners ? 0 : 1) {
    const auto bytes = static_cast<int64_t>(size_of(grid_type_));
    const bool channel_last = problem.options.grid_layout == GridLayout::kChannelLast;
    image_bytes_ = problem.pixels() * Rank * bytes;
    pixel_bytes_ = static_cast<uint32_t>(channel_last ? Rank * bytes : bytes);
    axis_bytes_ = channel_last ? bytes : problem.pixels() * bytes;
    for (int axis = 0; axis < Rank; ++axis) {
      axes_[axis] = Axis(problem.input_extents[axis], problem.options);
    }
  }

  /// Where the entries of one image of the batch start.
  template <class Index>
  PLUGSMITH_DEVICE const char* entries_of(Index image) const {
    return grid_ + image * image_bytes_;
  }

  /// Reads a pixel's entry of the grid. `Once` is for a kernel in which no other block reads the same entry.
  template <bool Once = false, class Index>
  PLUGSMITH_DEVICE Entry<Rank> fetch(const char* entries, Index pixel) const {
    const char* address = advance<const char, Index>(entries, pixel, pixel_bytes_);
    Entry<Rank> entry;
    PLUGSMITH_UNROLL
    for (int axis = 0; axis < Rank; ++axis, address += axis_bytes_) {
      entry.bits[axis] =
          grid_type_ == DataType::kFloat32 ? read_input<uint32_t, Once>(address) : read_input<uint16_t, Once>(address);
    }
    return entry;
  }

  PLUGSMITH_DEVICE float decode(uint32_t bits) const {
    const auto half = static_cast<float>(bit_cast<Half>(static_cast<uint16_t>(bits)));
    const auto other = bit_cast<float>(bits << (grid_type_ == DataType::kBFloat16 ? 16 : 0));
    return grid_type_ == DataType::kFloat16 ? half : other;
  }

  PLUGSMITH_DEVICE Position<Rank> locate(const Entry<Rank>& entry) const {
    Position<Rank> position;
    PLUGSMITH_UNROLL
    for (int axis = 0; axis < Rank; ++axis) {
      position.at[axis] = decode(entry.bits[axis]);
    }
    if (range_ != 1) {
      update(position, [&](float x, const Axis& /*axis*/) { return x / range_; });
    }
    update(position, to_texels);
    return pad(position);
  }

  /// Whether `fetch_pair` and `locate_pair` apply: the common case, which then takes a quarter fewer instructions.
  static bool takes_pairs(const Problem& problem) {
    const Options& options = problem.options;
    return Rank == 2 && M == Mode::kLinear && options.grid_layout == GridLayout::kChannelLast &&
           options.grid_range == 1 && options.padding != Padding::kReflection && problem.pixels() % 2 == 0 &&
           is_aligned(problem.grid, 16);
  }

  /// Reads the entries of an even `pixel` and of the next.
  PLUGSMITH_DEVICE EntryPair fetch_pair(const char* entries, uint32_t pixel) const {
    const char* address = advance(entries, pixel, pixel_bytes_);
    if (grid_type_ == DataType::kFloat32) {
      return load_read_only<EntryPair>(address);
    }
    const auto words = load_read_only<Vector<uint32_t, 2>>(address);
    return {{words[0], words[1]}};
  }

  PLUGSMITH_DEVICE void locate_pair(const EntryPair& pair, Position<Rank> (&positions)[2]) const {
    PLUGSMITH_UNROLL
    for (int p = 0; p < 2; ++p) {
      if (grid_type_ == DataType::kFloat16) {
        const auto halves = bit_cast<Vector<Half, 2>>(pair[p]);
        positions[p] = {{static_cast<float>(halves[0]), static_cast<float>(halves[1])}};
      } else if (grid_type_ == DataType::kFloat32) {
        positions[p] = {{bit_cast<float>(pair[2 * p]), bit_cast<float>(pair[2 * p + 1])}};
      } else {
        positions[p] = {{bit_cast<float>(pair[p] << 16), bit_cast<float>(pair[p] & 0xffff0000U)}};
      }
      update(positions[p], to_texels);
      update(positions[p], clamp);
    }
  }

  /// Brings any position, infinite and NaN too, to where it has the same taps.
  PLUGSMITH_DEVICE Position<Rank> pad(Position<Rank> position) const {
    if constexpr (M == Mode::kNearest) {
      update(position, [](float x, const Axis& /*axis*/) { return rintf(x); });
    }
    if (padding_ == Padding::kReflection) {
      update(position, reflect);
    }
    if (Rank == 3 && M == Mode::kCubic && padding_ == Padding::kBorder) {
      update(position, snap_to_edge);
    }
    update(position, clamp);
    return position;
  }

  /// Calls `visit(tap, offset, weight)` for each of the kTaps<Rank, M> taps. Offsets count texels: see kOutside.
  template <class Index, class Visit>
  PLUGSMITH_DEVICE void for_each_tap(const Position<Rank>& position, Visit&& visit) const {
    constexpr int kCount = kTapsPerAxis<M>;
    const auto row = static_cast<Index>(axes_[0].size);
    const AxisTaps<Index> x = taps_on<Index>(axes_[0], position.at[0], 1);
    const AxisTaps<Index> y = taps_on<Index>(axes_[1], position.at[1], row);
    AxisTaps<Index> z{{0}, {1}};
    if constexpr (Rank == 3) {
      z = taps_on<Index>(axes_[2], position.at[2], row * axes_[1].size);
    }
    PLUGSMITH_UNROLL
    for (int tap = 0; tap < kTaps<Rank, M>; ++tap) {
      const int i = tap % kCount;
      const int j = tap / kCount % kCount;
      const int k = tap / kCount / kCount;
      visit(tap, z.offsets[k] + y.offsets[j] + x.offsets[i], z.weights[k] * y.weights[j] * x.weights[i]);
    }
  }

 private:
  template <class Index>
  struct AxisTaps {
    Index offsets[kTapsPerAxis<M>];
    float weights[kTapsPerAxis<M>];
  };

  template <class Step>
  PLUGSMITH_DEVICE void update(Position<Rank>& position, Step&& step) const {
    PLUGSMITH_UNROLL
    for (int axis = 0; axis < Rank; ++axis) {
      position.at[axis] = step(position.at[axis], axes_[axis]);
    }
  }

  /// Rounds step by step as ONNX Runtime does, so that `nearest` breaks ties the same way.
  static PLUGSMITH_DEVICE float to_texels(float x, const Axis& axis) {
    return rounded_product(x + 1, axis.scale) + axis.offset;
  }

  /// Clamps a position to the axis. NaN becomes `low`.
  static PLUGSMITH_DEVICE float clamp(float x, const Axis& axis) { return fminf(fmaxf(x, axis.low), axis.high); }

  /// Reflection is a triangle wave: the distance to the nearest multiple of the period.
  static PLUGSMITH_DEVICE float reflect(float x, const Axis& axis) {
    const float periods = rintf((x - axis.offset) * axis.inverse_period);
    const float folded = fabsf(fmaf(-periods, axis.period, x) - axis.offset) + axis.offset;
    return x >= axis.low && x <= axis.high ? x : folded;
  }

  /// ONNX's reference evaluator, the only other implementation of 5-D cubic sampling, moves a position that is beyond
  /// the border to the edge texel. In 4-D, ONNX Runtime and PyTorch do not.
  static PLUGSMITH_DEVICE float snap_to_edge(float x, const Axis& axis) {
    const auto last = static_cast<float>(axis.size - 1);
    return x < axis.offset ? 0 : (x > last - axis.offset ? last : x);
  }

  template <class Index>
  PLUGSMITH_DEVICE AxisTaps<Index> taps_on(const Axis& axis, float position, Index stride) const {
    const int whole = static_cast<int>(floorf(position));
    const float t = position - static_cast<float>(whole);
    AxisTaps<Index> taps{{0}, {1}};
    if constexpr (M == Mode::kLinear) {
      taps = {{0, 0}, {1 - t, t}};
    } else if constexpr (M == Mode::kCubic) {
      taps = {{0, 0, 0, 0}, {outer_weight(1 + t), inner_weight(t), inner_weight(1 - t), outer_weight(2 - t)}};
    }
    PLUGSMITH_UNROLL
    for (int tap = 0; tap < kTapsPerAxis<M>; ++tap) {
      const int index = M == Mode::kCubic ? pad_tap(whole - 1 + tap, axis.size) : whole + tap;
      const bool inside = static_cast<uint32_t>(index) < static_cast<uint32_t>(axis.size);
      taps.offsets[tap] = inside ? static_cast<Index>(index) * stride : kOutside<Index>;
    }
    return taps;
  }

  PLUGSMITH_DEVICE int pad_tap(int index, int size) const {
    if (padding_ == Padding::kReflection) {
      index = index < 0 ? -index - edge_repeats_ : (index >= size ? 2 * (size - 1) + edge_repeats_ - index : index);
    }
    return padding_ == Padding::kZeros ? index : lesser(greater(index, 0), size - 1);
  }

  // Keys' cubic convolution with a = -0.75, at a distance of at most 1, and from 1 to 2.
  static PLUGSMITH_DEVICE float inner_weight(float d) { return (1.25F * d - 2.25F) * d * d + 1; }
  static PLUGSMITH_DEVICE float outer_weight(float d) { return ((-0.75F * d + 3.75F) * d - 6) * d + 3; }

  const char* grid_;
  int64_t image_bytes_;
  int64_t axis_bytes_;
  uint32_t pixel_bytes_;
  DataType grid_type_;
  float range_;
  Padding padding_;
  int edge_repeats_;  ///< 1 if the mirror lies half a texel outside, so that the edge texel is its own image.
  Axis axes_[Rank];
};

/// Interpolates N channels that lie side by side, in fp32. `read(offset)` gives a texel's Vector<T, N>.
template <class T, int N, int Rank, Mode M, class Read>
PLUGSMITH_DEVICE Vector<T, N> interpolate(const Sampler<Rank, M>& sampler, const Position<Rank>& position,
                                          Read&& read) {
  Vector<T, N> result;
  float sums[N];
  sampler.template for_each_tap<uint32_t>(position, [&](int tap, uint32_t offset, float weight) {
    result = read(offset);
    PLUGSMITH_UNROLL
    for (int channel = 0; channel < N; ++channel) {
      const auto value = static_cast<float>(result[channel]);
      sums[channel] = tap == 0 ? weight * value : fmaf(weight, value, sums[channel]);
    }
  });
  if constexpr (M != Mode::kNearest) {
    PLUGSMITH_UNROLL
    for (int channel = 0; channel < N; ++channel) {
      result[channel] = T(sums[channel]);
    }
  }
  return result;
}

}  // namespace plugsmith::grid_sample

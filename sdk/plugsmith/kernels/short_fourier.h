// Fourier transforms of a short, fixed length, for lines that are side by side in memory. A thread takes a whole line
// in its registers, so all of its loads are in flight at once, and the roots of unity are literals.
//
// The prologue is that of fourier.h. `result` is the output, or an epilogue that takes (line, bin, part, value) and
// returns a function that writes, as in map.h.
#pragma once

#include "plugsmith/kernels/butterflies.h"

namespace plugsmith {
namespace detail {

constexpr int kShortFourierThreads = 64;
/// Few warps fit beside the transform's registers, so a thread must overlap its own loads.
constexpr int kEpiloguesInFlight = 32;

/// The powers of exp(-2 pi i / Length), by Taylor's series, which the compiler can evaluate.
template <int Length>
struct Roots {
  float re[Length] = {};
  float im[Length] = {};

  PLUGSMITH_HOST_DEVICE constexpr Roots() {
    for (int turn = 0; turn < Length; ++turn) {
      const double angle = -2 * M_PI * (2 * turn > Length ? turn - Length : turn) / Length;
      double sums[2] = {};
      double term = 1;
      for (int order = 0; order < 30; ++order) {
        sums[order % 2] += order % 4 < 2 ? term : -term;
        term *= angle / (order + 1);
      }
      re[turn] = static_cast<float>(sums[0]);
      im[turn] = static_cast<float>(sums[1]);
    }
  }
};

PLUGSMITH_HOST_DEVICE constexpr int first_radix(int count) {
  int radix = count % 8 == 0 ? 8 : count % 4 == 0 ? 4 : 2;
  while (count % radix != 0) {
    ++radix;
  }
  return radix;
}

/// Cooley and Tukey's decimation in time.
template <int Count>
PLUGSMITH_DEVICE Lanes<Complex<float>, Count> transform_in_registers(const Lanes<Complex<float>, Count>& x) {
  if constexpr (Count == 1) {
    return x;
  } else {
    constexpr int kRadix = first_radix(Count);
    constexpr int kRest = Count / kRadix;
    constexpr Roots<Count> kRoots;
    Lanes<Lanes<Complex<float>, kRest>, kRadix> parts;
    PLUGSMITH_UNROLL
    for (int part = 0; part < kRadix; ++part) {
      PLUGSMITH_UNROLL
      for (int n = 0; n < kRest; ++n) {
        parts[part][n] = x[n * kRadix + part];
      }
      parts[part] = transform_in_registers(parts[part]);
    }
    const auto root = [&](int turn) { return Complex<float>{kRoots.re[turn], kRoots.im[turn]}; };
    Lanes<Complex<float>, Count> y;
    PLUGSMITH_UNROLL
    for (int bin = 0; bin < kRest; ++bin) {
      Lanes<Complex<float>, kRadix> turned;
      PLUGSMITH_UNROLL
      for (int part = 0; part < kRadix; ++part) {
        turned[part] = part * bin == 0 ? parts[part][bin] : parts[part][bin] * root(part * bin);
      }
      turned = small_transform(turned, [&](int k) { return root(k * kRest); });
      PLUGSMITH_UNROLL
      for (int part = 0; part < kRadix; ++part) {
        y[bin + part * kRest] = turned[part];
      }
    }
    return y;
  }
}

/// Calls the functions that `read` gives for First and on. The compiler would not move a load ahead of a store.
template <int First, int End, class Read>
PLUGSMITH_DEVICE void read_then_write(const Read& read) {
  if constexpr (End - First > kEpiloguesInFlight) {
    read_then_write<First, First + kEpiloguesInFlight>(read);
    read_then_write<First + kEpiloguesInFlight, End>(read);
  } else if constexpr (First < End) {
    const auto write = read(First);
    read_then_write<First + 1, End>(read);
    write();
  }
}

template <bool Inverse, int Parts, int Length, int Bins, class Index, class Prologue, class Result>
__global__ void __launch_bounds__(kShortFourierThreads)
    short_fourier_kernel(const Prologue prologue, const Result result, Index lines, Radix<Index> stride) {
  pdl_wait_and_trigger();
  const Index line = static_cast<Index>(blockIdx.x) * kShortFourierThreads + static_cast<Index>(threadIdx.x);
  if (line >= lines) {
    return;
  }
  Lanes<Complex<float>, Length> x;
  PLUGSMITH_UNROLL
  for (int position = 0; position < Length; ++position) {
    const auto parts = prologue(line, position);
    x[position] = {parts[0], Inverse ? -parts[1] : parts[1]};
  }
  x = transform_in_registers(x);
  const auto parts_of = [&](int bin) {
    const Complex<float> value = Inverse ? x[bin].conjugate() * (1.0F / Length) : x[bin];
    Lanes<float, Parts> parts;
    parts[Parts - 1] = value.im;
    parts[0] = value.re;
    return parts;
  };
  if constexpr (std::is_pointer_v<Result>) {
    PLUGSMITH_UNROLL
    for (int bin = 0; bin < Bins; ++bin) {
      store_lanes<1>(result + ((line / stride * Bins + bin) * stride.value() + line % stride) * Parts, parts_of(bin));
    }
  } else {
    read_then_write<0, Bins * Parts>([&](int number) {
      return result(line, number / Parts, number % Parts, parts_of(number / Parts)[number % Parts]);
    });
  }
}

}  // namespace detail

template <bool Inverse, int Parts, int Length, int Bins, class Index, class Prologue, class Result>
Status run_short_fourier(Stream stream, const Prologue& prologue, Result result, int64_t lines, int64_t /*length*/,
                         int64_t /*bins*/, int64_t stride) {
  using namespace detail;
  return launch_with_pdl(short_fourier_kernel<Inverse, Parts, Length, Bins, Index, Prologue, Result>,
                         {divide_up(lines, kShortFourierThreads), kShortFourierThreads}, stream, prologue, result,
                         static_cast<Index>(lines), Radix<Index>(stride));
}

}  // namespace plugsmith

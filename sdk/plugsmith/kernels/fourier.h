// Discrete Fourier transforms of any length, in n log n. `prologue(line, position)` gives Lanes<Real, 2>.
//
// A length with a large prime factor takes Bluestein's algorithm: with the chirp w(k) = exp(-pi i k^2 / n), the
// transform is w times the convolution of x * w with 1 / w. Two transforms of a longer, smooth length give that.
#pragma once

#include "plugsmith/dim.h"
#include "plugsmith/kernels/stockham.h"

namespace plugsmith {
namespace detail {

constexpr int kLargestFactor = 128;         ///< With a larger prime, Bluestein's algorithm is faster.
constexpr int kChirpBatchBytes = 16 << 20;  ///< Its lines go in batches of this size, which stay in L2.

inline bool has_large_factor(int64_t length) {
  for (int factor = 2; factor <= kLargestFactor; ++factor) {
    while (length % factor == 0) {
      length /= factor;
    }
  }
  return length > 1;
}

/// One that the convolution does not wrap round in. It is below three times the length.
inline int32_t convolution_length(int32_t length) {
  int32_t unit = 1;
  while (8 * unit < 2 * length - 1) {
    unit *= 2;
  }
  return divide_up(2 * length - 1, unit) * unit;
}

template <class Real>
PLUGSMITH_DEVICE Complex<Real> chirp(int32_t position, int32_t length) {
  return root_of_unity<Real>(static_cast<int32_t>(int64_t{position} * position % (2 * length)), 2 * length);
}

/// Lines in scratch memory. With a `filter`, it gives the conjugates of their products with that.
template <class Real>
struct StoredLines {
  const Complex<Real>* lines;
  const Complex<Real>* filter;
  int32_t length;

  PLUGSMITH_DEVICE Lanes<Real, 2> operator()(int64_t line, int64_t position) const {
    Complex<Real> value = lines[line * length + position];
    value = filter != nullptr ? (value * filter[position]).conjugate() : value;
    return {{value.re, value.im}};
  }
};

/// The grid's y index is a line of `padded`. The first of those is the filter.
template <class Transform, class Index, class Value>
__global__ void __launch_bounds__(kFourierThreads)
    modulate_kernel(const Transform transform, Index first_line, int32_t length, Value* padded) {
  using Real = typename Transform::Real;
  pdl_wait_and_trigger();
  const auto position = static_cast<int32_t>(blockIdx.x * kFourierThreads + threadIdx.x);
  if (position >= length) {
    return;
  }
  const int32_t distance = lesser(position, length - position);
  Value value{0, 0};
  if (blockIdx.y == 0 && distance < transform.length) {
    value = chirp<Real>(distance, transform.length).conjugate();
  } else if (blockIdx.y > 0 && position < transform.length) {
    value = transform.read(first_line + static_cast<Index>(blockIdx.y) - 1, position) *
            chirp<Real>(position, transform.length);
  }
  padded[int64_t{blockIdx.y} * length + position] = value;
}

template <class Transform, class Index, class Value>
__global__ void __launch_bounds__(kFourierThreads)
    demodulate_kernel(const Transform transform, Index first_line, int32_t length, const Value* convolved) {
  using Real = typename Transform::Real;
  pdl_wait_and_trigger();
  const auto bin = static_cast<int32_t>(blockIdx.x * kFourierThreads + threadIdx.x);
  if (bin < transform.bins.value()) {
    const Value value = convolved[int64_t{blockIdx.y} * length + bin].conjugate() * (1 / static_cast<Real>(length));
    auto* start = transform.start_of(first_line + static_cast<Index>(blockIdx.y));
    transform.template write<false>(start + bin * (transform.stride.value() * Transform::kParts),
                                    value * chirp<Real>(bin, transform.length));
  }
}

template <class Real>
Status transform_stored(Stream stream, const StoredLines<Real>& from, Complex<Real>* to, int64_t lines, void* scratch) {
  const Transform<StoredLines<Real>, Real, int64_t, false, 2> transform(from, &to->re, lines, from.length, from.length,
                                                                        1);
  return transform_by_factors<int64_t, false, true>(stream, transform, scratch);
}

/// Each line of a batch takes room for four padded ones: itself, its spectrum, and two for the passes.
template <class Index, class Transform>
Status transform_by_chirps(Stream stream, const Transform& transform, void* scratch, int64_t scratch_bytes) {
  using Value = typename Transform::Value;
  using Real = typename Transform::Real;
  const int32_t length = convolution_length(transform.length);
  const int64_t room = scratch_bytes / (int64_t{4} * length * int64_t{sizeof(Value)});
  const int64_t batch = std::min<int64_t>(room - 1, INT16_MAX);
  Value* const padded = static_cast<Value*>(scratch);
  Value* const spectra = padded + room * length;
  Value* const passes = spectra + room * length;
  for (int64_t first = 0; first < transform.lines; first += batch) {
    const int64_t lines = std::min<int64_t>(batch, transform.lines - first);
    const dim3 with_filter(divide_up(length, kFourierThreads), lines + 1);
    const dim3 results(divide_up(transform.bins.value(), kFourierThreads), lines);
    PLUGSMITH_TRY(launch(modulate_kernel<Transform, Index, Value>, {with_filter, kFourierThreads, 0, stream, true},
                         transform, static_cast<Index>(first), length, padded));
    PLUGSMITH_TRY(transform_stored<Real>(stream, {padded, nullptr, length}, spectra, lines + 1, passes));
    PLUGSMITH_TRY(transform_stored<Real>(stream, {spectra + length, spectra, length}, padded, lines, passes));
    PLUGSMITH_TRY(launch(demodulate_kernel<Transform, Index, Value>, {results, kFourierThreads, 0, stream, true},
                         transform, static_cast<Index>(first), length, padded));
  }
  return {};
}

}  // namespace detail

inline Dim fourier_scratch_bytes(const Dim& lines, const Dim& length, const Dim& real_bytes) {
  const Dim line = length * real_bytes * 2;
  const Dim with_chirps = 12 * line;
  const Dim batch = max(2 * with_chirps, min((lines + 1) * with_chirps, detail::kChirpBatchBytes));
  return max(less(detail::kSharedLineBytes, line) * lines * line * 2, less(detail::kLargestFactor, length) * batch);
}

/// Keeps the first `bins` of each line. With one part, it keeps only their real parts.
/// `Contiguous` says that the stride is 1.
template <bool Inverse, bool RealInput, int Parts, bool Contiguous, class Index, class Prologue, class Output>
Status run_fourier(Stream stream, const Prologue& prologue, Output* output, void* scratch, int64_t lines,
                   int64_t length, int64_t bins, int64_t stride) {
  using Transform = detail::Transform<Prologue, Output, Index, Inverse, Parts>;
  if (lines == 0 || length == 0) {
    return {};
  }
  if (length > INT32_MAX / 2) {
    return Status::error("a transform may have 2^30 points, but this one has ", length);
  }
  const Transform transform(prologue, output, lines, length, bins, stride);
  if (detail::has_large_factor(length) && length < 1 << 28) {
    const Dim bytes = fourier_scratch_bytes(lines, length, sizeof(typename Transform::Real));
    return detail::transform_by_chirps<Index>(stream, transform, scratch, bytes.value());
  }
  return detail::transform_by_factors<Index, RealInput, Contiguous>(stream, transform, scratch);
}

}  // namespace plugsmith

// One pass of a Stockham FFT, which needs no bit reversal, for any radix.
//
// After passes whose radices multiply to `done`, the data is length / done transforms of `done` points each.
#pragma once

#include "plugsmith/kernels/chain.h"
#include "plugsmith/kernels/lanes.h"

namespace plugsmith {

template <class Real>
struct alignas(2 * sizeof(Real)) Complex {
  Real re;
  Real im;

  PLUGSMITH_DEVICE Complex operator+(Complex b) const { return {re + b.re, im + b.im}; }
  PLUGSMITH_DEVICE Complex operator-(Complex b) const { return {re - b.re, im - b.im}; }
  PLUGSMITH_DEVICE Complex operator*(Complex b) const { return {re * b.re - im * b.im, re * b.im + im * b.re}; }
  PLUGSMITH_DEVICE Complex operator*(Real factor) const { return {re * factor, im * factor}; }
  PLUGSMITH_DEVICE Complex conjugate() const { return {re, -im}; }
  PLUGSMITH_DEVICE Complex times_minus_i() const { return {im, -re}; }
};

/// exp(-2 pi i turn / length), for a turn below the length.
template <class Real>
PLUGSMITH_DEVICE Complex<Real> root_of_unity(int32_t turn, int32_t length) {
  const Real half_turns =
      Real(2) * static_cast<Real>(turn > length / 2 ? turn - length : turn) / static_cast<Real>(length);
#ifdef __CUDACC__
  Complex<Real> root;
  sincospi(-half_turns, &root.im, &root.re);
  return root;
#else
  return {static_cast<Real>(std::cos(M_PI * half_turns)), static_cast<Real>(-std::sin(M_PI * half_turns))};
#endif
}

struct FourierPass {
  int32_t radix = 1;
  int32_t groups = 1;  ///< length / radix
  int32_t turn = 1;    ///< groups / done
  Radix<int32_t> done{1};

  /// The pass after those that multiply to `done`.
  static FourierPass after(int32_t done, int32_t length) {
    const int32_t rest = length / done;
    int32_t radix = rest % 8 == 0 && rest % 32 != 16 ? 8 : rest % 4 == 0 ? 4 : 2;
    while (rest % radix != 0) {
      radix = radix >= rest / radix ? rest : radix + 1;
    }
    return {radix, length / radix, rest / radix, Radix<int32_t>(done)};
  }

  /// A task is a butterfly, or for a radix that has none, one of its outputs.
  PLUGSMITH_HOST_DEVICE int32_t tasks() const {
    return radix <= 5 || radix == 7 || radix == 8 || radix == 11 || radix == 13 ? groups : groups * radix;
  }
};

namespace detail {

/// The transform of `Count` values in registers. `root(k)` is the k-th power of the Count-th root of unity. Only odd
/// counts ask for it.
template <int Count, class Real, class Root>
PLUGSMITH_DEVICE Lanes<Complex<Real>, Count> small_transform(const Lanes<Complex<Real>, Count>& x, const Root& root) {
  Lanes<Complex<Real>, Count> y;
  if constexpr (Count % 2 == 0) {
    Lanes<Complex<Real>, Count / 2> even;
    Lanes<Complex<Real>, Count / 2> odd;
    PLUGSMITH_UNROLL
    for (int k = 0; k < Count / 2; ++k) {
      even[k] = x[2 * k];
      odd[k] = x[2 * k + 1];
    }
    even = small_transform(even, root);
    odd = small_transform(odd, root);
    PLUGSMITH_UNROLL
    for (int k = 0; k < Count / 2; ++k) {
      const int eighths = 8 * k / Count;
      Complex<Real> turned = eighths % 2 == 1 ? (odd[k] + odd[k].times_minus_i()) * Real(M_SQRT1_2) : odd[k];
      turned = eighths >= 2 ? turned.times_minus_i() : turned;
      y[k] = even[k] + turned;
      y[k + Count / 2] = even[k] - turned;
    }
  } else {
    y[0] = x[0];
    PLUGSMITH_UNROLL
    for (int k = 1; k <= Count / 2; ++k) {  // Outputs k and Count - k share their products.
      Complex<Real> cosines = x[0];
      Complex<Real> sines{0, 0};
      PLUGSMITH_UNROLL
      for (int n = 1; n <= Count / 2; ++n) {
        const Complex<Real> factor = root(k * n % Count);
        cosines = cosines + (x[n] + x[Count - n]) * factor.re;
        sines = sines + (x[n] - x[Count - n]) * factor.im;
      }
      y[0] = y[0] + x[k] + x[Count - k];
      y[k] = cosines - sines.times_minus_i();
      y[Count - k] = cosines + sines.times_minus_i();
    }
  }
  return y;
}

template <int Count, class Ends, class Root>
PLUGSMITH_DEVICE void butterfly(const FourierPass& pass, int32_t group, const Ends& ends, const Root& root) {
  const int32_t bin = group % pass.done;
  auto x = ends.template read<Count>(group, pass.groups);
  if (pass.done.value() > 1) {
    PLUGSMITH_UNROLL
    for (int n = 1; n < Count; ++n) {
      x[n] = x[n] * root(n * bin * pass.turn);
    }
  }
  ends.write((group - bin) * Count + bin, pass.done.value(),
             small_transform(x, [&](int k) { return root(k * pass.groups); }));
}

}  // namespace detail

/// Does one task of a pass. `ends.read<Count>(first, step)` and `ends.write(first, step, values)` use different memory.
/// `root(k)` is for the whole length.
template <class Ends, class Root>
PLUGSMITH_DEVICE void fourier_task(const FourierPass& pass, int32_t task, const Ends& ends, const Root& root) {
  switch (pass.radix) {
    case 2: return detail::butterfly<2>(pass, task, ends, root);
    case 3: return detail::butterfly<3>(pass, task, ends, root);
    case 4: return detail::butterfly<4>(pass, task, ends, root);
    case 5: return detail::butterfly<5>(pass, task, ends, root);
    case 7: return detail::butterfly<7>(pass, task, ends, root);
    case 8: return detail::butterfly<8>(pass, task, ends, root);
    case 11: return detail::butterfly<11>(pass, task, ends, root);
    case 13: return detail::butterfly<13>(pass, task, ends, root);
    default: break;
  }
  const int32_t length = pass.groups * pass.radix;
  const int32_t bin = task % (pass.done.value() * pass.radix);
  const int32_t group = (task - bin) / pass.radix + bin % pass.done;
  auto sum = ends.template read<1>(group, 0);
  for (int32_t n = 1, turn = 0; n < pass.radix; ++n) {
    turn += bin * pass.turn;
    turn -= turn >= length ? length : 0;
    sum[0] = sum[0] + ends.template read<1>(group + n * pass.groups, 0)[0] * root(turn);
  }
  ends.write(task, 0, sum);
}

}  // namespace plugsmith

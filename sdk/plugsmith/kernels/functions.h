// The scalar functions of generated kernels. Each is total: no argument traps, so a value may be computed and dropped.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "plugsmith/device/math.h"
#include "plugsmith/scalar.h"

namespace plugsmith {

// Variables, because device code cannot call numeric_limits.
template <class T>
constexpr T kHighest = std::is_floating_point_v<T> ? std::numeric_limits<T>::infinity() : std::numeric_limits<T>::max();
template <class T>
constexpr T kLowest = std::is_floating_point_v<T> ? T(-std::numeric_limits<T>::infinity())
                                                  : std::numeric_limits<T>::min();
template <class T>
constexpr T kNan = std::numeric_limits<T>::quiet_NaN();

/// The lesser of the two, or NaN if either is.
template <class T>
PLUGSMITH_HOST_DEVICE T minimum(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) == 4) {
      asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
      return a;
    }
#endif
    return a < b || std::isnan(a) ? a : b;
  } else {
    return a < b ? a : b;
  }
}

/// The greater of the two, or NaN if either is.
template <class T>
PLUGSMITH_HOST_DEVICE T maximum(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return -minimum(-a, -b);
  } else {
    return a < b ? b : a;
  }
}

/// Rounds toward zero. Dividing by zero gives 0.
template <class T>
PLUGSMITH_HOST_DEVICE T quotient(T a, T b) {
  if (std::is_signed_v<T> && b == T(-1)) {  // The lowest value would trap.
    return static_cast<T>(0 - static_cast<std::make_unsigned_t<T>>(a));
  }
  return b == 0 ? T(0) : static_cast<T>(a / b);
}

/// The remainder that has the sign of `a`.
template <class T>
PLUGSMITH_HOST_DEVICE T truncated_remainder(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fmod(a, b);
  } else {
    return b == 0 || (std::is_signed_v<T> && b == T(-1)) ? T(0) : static_cast<T>(a % b);
  }
}

/// The remainder that has the sign of `b`.
template <class T>
PLUGSMITH_HOST_DEVICE T floor_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  if constexpr (std::is_floating_point_v<T>) {
    return rest == 0 ? std::copysign(T(0), b) : (rest < 0) != (b < 0) ? rest + b : rest;
  } else if constexpr (std::is_signed_v<T>) {
    return rest != 0 && (rest < 0) != (b < 0) ? static_cast<T>(rest + b) : rest;
  } else {
    return rest;
  }
}

/// Rounds down. `b` is not negative.
template <class Index>
PLUGSMITH_HOST_DEVICE Index floor_quotient(Index a, Index b) {
  return b == 0 ? 0 : a < 0 ? ~(~a / b) : a / b;
}

/// Wraps around on overflow. A negative exponent truncates, as division does.
template <class T>
PLUGSMITH_HOST_DEVICE T integer_power(T base, int64_t exponent) {
  if (exponent < 0 && base != 1 && !(std::is_signed_v<T> && base == T(-1))) {
    return 0;
  }
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here.
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits /= 2, square *= square) {
    result *= bits % 2 == 1 ? square : 1;
  }
  return static_cast<T>(result);
}

/// A count that is negative or too large shifts everything out.
template <class T>
PLUGSMITH_HOST_DEVICE T shift_left(T value, T count) {
  return static_cast<uint64_t>(count) >= 8 * sizeof(T) ? T(0) : static_cast<T>(static_cast<uint64_t>(value) << count);
}

template <class T>
PLUGSMITH_HOST_DEVICE T shift_right(T value, T count) {
  constexpr int kLast = 8 * sizeof(T) - 1;
  return static_cast<T>(static_cast<uint64_t>(count) > kLast ? value >> kLast >> 1 : value >> count);
}

/// Truncates and saturates, as the GPU does; NaN gives 0. Types of under 32 bits wrap around from int32.
template <class T, class Real>
PLUGSMITH_HOST_DEVICE T to_integer(Real value) {
  if constexpr (sizeof(T) < 4) {
    return static_cast<T>(to_integer<int32_t>(value));
  } else {
#ifdef __CUDA_ARCH__
    return sizeof(T) + sizeof(Real) > 8 && std::isnan(value) ? 0 : static_cast<T>(value);
#else
    if (value <= static_cast<Real>(kLowest<T>) || value >= static_cast<Real>(kHighest<T>)) {
      return value > 0 ? kHighest<T> : kLowest<T>;
    }
    return std::isnan(value) ? 0 : static_cast<T>(value);
#endif
  }
}

template <class Index>
PLUGSMITH_HOST_DEVICE Index saturated(int64_t value) {
  return static_cast<Index>(minimum<int64_t>(maximum<int64_t>(value, -kHighest<Index>), kHighest<Index>));
}

/// e^x for a softmax's terms, in 2 instructions for 8. Its error is like that which rounding left in the difference x.
PLUGSMITH_HOST_DEVICE float exp_of_difference(float x) {
#ifdef __CUDA_ARCH__
  return fast_exp2(x * 1.44269504F);
#else
  return std::exp2(x * 1.44269504F);
#endif
}

/// The normal distribution's cumulative function, within 3e-7, in half the instructions of erf: formula 26.2.17 of
/// Abramowitz and Stegun's Handbook of Mathematical Functions.
PLUGSMITH_HOST_DEVICE float normal_cdf(float x) {
  float t = 1.0F + 0.2316419F * std::fabs(x);
  float density = x * x * -0.72134752F - 1.32574806F;  // Its logarithm to base 2
#ifdef __CUDA_ARCH__
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(t));
  density = fast_exp2(density);
#else
  t = 1 / t;
  density = std::exp2(density);
#endif
  const float tail =
      density * t * (0.319381530F + t * (-0.356563782F + t * (1.781477937F + t * (-1.821255978F + t * 1.330274429F))));
  return x < 0 ? tail : 1 - tail;
}

/// MurmurHash3's 64-bit finaliser.
PLUGSMITH_HOST_DEVICE uint64_t mix_bits(uint64_t bits) {
  bits = (bits ^ bits >> 33) * 0xff51afd7ed558ccdU;
  bits = (bits ^ bits >> 33) * 0xc4ceb9fe1a85ec53U;
  return bits ^ bits >> 33;
}

/// A number that is uniform in (0, 1), and a pure function of its arguments.
PLUGSMITH_HOST_DEVICE float random_uniform(int64_t seed, int64_t index) {
  return (static_cast<float>(mix_bits(mix_bits(0x9e3779b97f4a7c15U + seed) + index) >> 41) + 0.5F) * 0x1p-23F;
}

// The ways to combine values, in reductions, scans and scatters.

struct Sum {
  template <class T>
  static constexpr T kIdentity = 0;
  template <class T>
  PLUGSMITH_HOST_DEVICE T operator()(T a, T b) const {
    return static_cast<T>(a + b);
  }
};

struct Product {
  template <class T>
  static constexpr T kIdentity = 1;
  template <class T>
  PLUGSMITH_HOST_DEVICE T operator()(T a, T b) const {
    return static_cast<T>(a * b);
  }
};

struct Minimum {
  template <class T>
  static constexpr T kIdentity = kHighest<T>;
  template <class T>
  PLUGSMITH_HOST_DEVICE T operator()(T a, T b) const {
    return minimum(a, b);
  }
};

struct Maximum {
  template <class T>
  static constexpr T kIdentity = kLowest<T>;
  template <class T>
  PLUGSMITH_HOST_DEVICE T operator()(T a, T b) const {
    return maximum(a, b);
  }
};

}  // namespace plugsmith

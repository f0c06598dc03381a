// Arithmetic that kernels and their launchers share.
#pragma once

#include <cmath>
#include <cstdint>

#include "plugsmith/device/runtime.h"

namespace plugsmith {

template <class T>
PLUGSMITH_HOST_DEVICE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
PLUGSMITH_HOST_DEVICE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

/// The quotient of non-negative integers, rounded up.
template <class T, class U>
PLUGSMITH_HOST_DEVICE constexpr T divide_up(T value, U divisor) {
  return (value + static_cast<T>(divisor) - 1) / static_cast<T>(divisor);
}

template <class T, class U>
PLUGSMITH_HOST_DEVICE constexpr T round_up(T value, U multiple) {
  return divide_up(value, multiple) * static_cast<T>(multiple);
}

/// A product that is rounded by itself, and never fused into a following sum.
PLUGSMITH_DEVICE float rounded_product(float a, float b) {
#ifdef __CUDACC__
  return __fmul_rn(a, b);
#else
  const volatile float product = a * b;
  return product;
#endif
}

// The special function unit's own results, in one instruction each. They are within about 2^-22 of the true ones (the
// logarithm absolutely, the others relatively), and flush subnormal numbers to 0.

PLUGSMITH_DEVICE float fast_exp2(float x) {
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return exp2f(x);
#endif
}

PLUGSMITH_DEVICE float fast_log2(float x) {
#ifdef __CUDA_ARCH__
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return log2f(x);
#endif
}

PLUGSMITH_DEVICE float fast_reciprocal(float x) {
#ifdef __CUDA_ARCH__
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return 1 / x;
#endif
}

/// `value`, as something that the compiler knows nothing about. What is computed from it is then computed here, and not
/// ahead of a loop around this, where it would hold registers throughout.
PLUGSMITH_DEVICE uint32_t opaque(uint32_t value) {
#ifdef __CUDA_ARCH__
  asm volatile("" : "+r"(value));
#endif
  return value;
}

/// A divisor that is fixed for a launch.
template <class Index>
class Divisor {
 public:
  explicit Divisor(Index value) : value_(value) {}
  PLUGSMITH_HOST_DEVICE Index value() const { return value_; }
  PLUGSMITH_HOST_DEVICE Index divide(Index dividend) const { return dividend / value_; }

 private:
  Index value_;
};

/// Divides by a multiplication and a shift (Granlund and Montgomery, "Division by invariant integers using
/// multiplication", 1994). The divisor is from 1 to 2^31, and the dividend below 2^31.
template <>
class Divisor<uint32_t> {
 public:
  explicit Divisor(uint32_t value) : value_(value) {
    while ((uint64_t{1} << shift_) < value) {
      ++shift_;
    }
    multiplier_ = static_cast<uint32_t>((((uint64_t{1} << shift_) - value) << 32) / value + 1);
  }

  PLUGSMITH_HOST_DEVICE uint32_t value() const { return value_; }
  PLUGSMITH_HOST_DEVICE uint32_t divide(uint32_t dividend) const {
    return (static_cast<uint32_t>((uint64_t{dividend} * multiplier_) >> 32) + dividend) >> shift_;
  }

 private:
  uint32_t value_;
  uint32_t multiplier_ = 0;
  uint32_t shift_ = 0;
};

}  // namespace plugsmith

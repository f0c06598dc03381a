// Bilinear interpolation of a piece of channels.
#pragma once

#include "deform_conv/geometry.cuh"
#include "plugsmith/kernels/lanes.h"

namespace plugsmith::deform_conv {

/// The weights of four corners, in 12 bytes or less. They are made from those of the two rows and of the right column.
template <class T>
struct Blend {
  float top;
  float bottom;
  float right;

  PLUGSMITH_DEVICE static Blend of(float top, float bottom, float right) { return {top, bottom, right}; }

  PLUGSMITH_DEVICE Piece operator()(const Piece (&corners)[4]) const {
    const float weights[] = {top * (1 - right), top * right, bottom * (1 - right), bottom * right};
    float sums[kPieceChannels<T>];
    PLUGSMITH_UNROLL
    for (int channel = 0; channel < kPieceChannels<T>; ++channel) {
      sums[channel] = weights[0] * element_of<T>(corners[0], channel);
      PLUGSMITH_UNROLL
      for (int corner = 1; corner < 4; ++corner) {
        sums[channel] += weights[corner] * element_of<T>(corners[corner], channel);
      }
    }
    return bit_cast<Piece>(narrowed<T, kPieceChannels<T>>(sums));
  }
};

/// A sample is rounded to Half for the tensor cores anyway. Blending in Half too takes a quarter of the instructions,
/// and makes the output's error half as large again.
template <>
struct Blend<Half> {
  uint32_t rows[2];  ///< Two Halfs each

  PLUGSMITH_DEVICE static Blend of(float top, float bottom, float right) {
    const float weights[] = {top * (1 - right), top * right, bottom * (1 - right), bottom * right};
    return bit_cast<Blend>(narrowed<Half, 4>(weights));
  }

  PLUGSMITH_DEVICE Piece operator()(const Piece (&corners)[4]) const {
    Piece sums{};
    PLUGSMITH_UNROLL
    for (int index = 0; index < 16; ++index) {
      add_scaled(sums[index % 4], bit_cast<Vector<Half, 2>>(rows[index / 8])[index / 4 % 2],
                 corners[index / 4][index % 4]);
    }
    return sums;
  }

  /// sums += factor * pair, on two Halfs at once.
  PLUGSMITH_DEVICE static void add_scaled(uint32_t& sums, Half factor, uint32_t pair) {
#ifdef __CUDA_ARCH__
    asm("{.reg .b32 both; mov.b32 both, {%1, %1}; fma.rn.f16x2 %0, both, %2, %0;}"
        : "+r"(sums)
        : "h"(factor.bits), "r"(pair));
#else
    auto halves = bit_cast<Vector<Half, 2>>(sums);
    for (int index = 0; index < 2; ++index) {
      halves[index] = Half(static_cast<float>(factor) * static_cast<float>(bit_cast<Vector<Half, 2>>(pair)[index]) +
                           static_cast<float>(halves[index]));
    }
    sums = bit_cast<uint32_t>(halves);
#endif
  }
};

}  // namespace plugsmith::deform_conv

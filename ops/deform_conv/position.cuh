// Where a sample falls along one axis.
#pragma once

#include "plugsmith/device/math.h"

namespace plugsmith::deform_conv {

/// `start + offset`. The sum is never formed in float, so the fraction loses no bits to a large image.
struct Position {
  int before;
  float fraction;
  bool near;  ///< Whether `before` or the texel after it is in the input. Never for NaN.

  PLUGSMITH_DEVICE Position(int start, float offset, int texels) {
    const float whole = fminf(fmaxf(floorf(offset), -0x1p30F), 0x1p30F);
    before = start + static_cast<int>(whole);
    fraction = offset - whole;
    near = before >= -1 && before < texels;
  }
};

}  // namespace plugsmith::deform_conv

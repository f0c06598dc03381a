// The ranks and modes that are compiled, as plugsmith/variants.h has the types.
#pragma once

#include "grid_sample/problem.h"
#include "plugsmith/variants.h"

namespace plugsmith::grid_sample {

constexpr bool kHasImages = true;
constexpr bool kHasVolumes = true;
constexpr bool kHasLinear = true;
constexpr bool kHasNearest = true;
constexpr bool kHasCubic = true;

constexpr bool is_compiled(int rank, Mode mode) {
  return (rank == 2 ? kHasImages : kHasVolumes) && (mode == Mode::kLinear    ? kHasLinear
                                                    : mode == Mode::kNearest ? kHasNearest
                                                                             : kHasCubic);
}

}  // namespace plugsmith::grid_sample

// Grids, and the windows that lead from one to another. Fewer than three axes are the last of three.
#pragma once

#include <cstdint>

#include "plugsmith/portability.h"

namespace plugsmith::sparse {

constexpr int kAxes = 3;

struct Lattice {
  int rank = kAxes;
  int32_t batch = 1;
  int32_t extents[kAxes] = {1, 1, 1};

  int64_t cells() const { return int64_t{batch} * extents[0] * extents[1] * extents[2]; }
};

/// Relates a coarse grid to a fine one: fine = coarse * stride - padding + tap * dilation.
struct Window {
  int32_t size[kAxes] = {1, 1, 1};
  int32_t stride[kAxes] = {1, 1, 1};
  int32_t padding[kAxes] = {0, 0, 0};
  int32_t dilation[kAxes] = {1, 1, 1};

  PLUGSMITH_HOST_DEVICE int taps() const { return size[0] * size[1] * size[2]; }
};

/// Rows of (batch, coordinates...). Only the first `*count` are in use, and that is not trusted.
struct Sites {
  const int32_t* indices = nullptr;
  const int32_t* count = nullptr;
  int32_t rows = 0;
  Lattice lattice;
};

PLUGSMITH_HOST_DEVICE int32_t rows_in_use(int32_t count, int32_t rows) {
  return count < 0 ? 0 : count < rows ? count : rows;
}

}  // namespace plugsmith::sparse

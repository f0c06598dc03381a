// Reading and writing sites in kernels.
#pragma once

#include "plugsmith/device/memory.h"
#include "sparse/geometry.h"

namespace plugsmith::sparse {

struct Point {
  int32_t batch;
  int32_t at[kAxes];
};

PLUGSMITH_DEVICE bool contains(const Lattice& lattice, const Point& point) {
  return is_below(point.batch, lattice.batch) && is_below(point.at[0], lattice.extents[0]) &&
         is_below(point.at[1], lattice.extents[1]) && is_below(point.at[2], lattice.extents[2]);
}

/// Whether a row of indices can move as one Point.
PLUGSMITH_DEVICE bool holds_points(const int32_t* indices, const Lattice& lattice) {
  return lattice.rank == kAxes && is_aligned(indices, sizeof(Point));
}

PLUGSMITH_DEVICE Point read_point(const Sites& sites, int32_t row) {
  const int rank = sites.lattice.rank;
  const int32_t* own = sites.indices + int64_t{row} * (rank + 1);
  if (holds_points(sites.indices, sites.lattice)) {
    return load<Point>(own);
  }
  return {own[0], {rank > 2 ? own[1] : 0, rank > 1 ? own[rank - 1] : 0, own[rank]}};
}

PLUGSMITH_DEVICE void write_point(int32_t* indices, int rank, int32_t row, const Point& point) {
  int32_t* own = indices + int64_t{row} * (rank + 1);
  own[0] = point.batch;
  PLUGSMITH_UNROLL
  for (int axis = 0; axis < kAxes; ++axis) {
    if (axis >= kAxes - rank) {
      own[axis - kAxes + rank + 1] = point.at[axis];
    }
  }
}

}  // namespace plugsmith::sparse

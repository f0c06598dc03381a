// Gauss-Jordan elimination with partial pivoting, in place, for determinants and inverses.
//
// Each matrix is `size` rows of `width` columns. Afterwards, the columns beyond the square hold the solution.
#pragma once

#include "plugsmith/kernels/chain.h"
#include "plugsmith/kernels/teams.h"

namespace plugsmith {
namespace detail {

/// A team is the whole block, or for small matrices one thread.
template <class Real>
struct Elimination {
  Real* matrix;
  int size;
  int width;
  int member;
  int team;

  PLUGSMITH_DEVICE Real& at(int row, int column) const { return matrix[int64_t{row} * width + column]; }

  PLUGSMITH_DEVICE void sync() const {
    if (team > 1) {
      __syncthreads();
    }
  }

  PLUGSMITH_DEVICE int find_pivot(int step) const {
    Real largest = -1;
    int found = step;
    for (int row = step + member; row < size; row += team) {
      const Real magnitude = std::abs(at(row, step));
      found = magnitude > largest ? row : found;
      largest = magnitude > largest ? magnitude : largest;
    }
    return team_reduce<Minimum>(largest == team_reduce<Maximum>(largest, team) ? found : size, team);
  }

  /// Gives the step's factor of the determinant. Columns before `step` are finished, and are not touched again.
  PLUGSMITH_DEVICE Real eliminate(int step) const {
    const int found = find_pivot(step);
    const Real pivot = at(found, step);
    sync();
    for (int column = step + member; column < width; column += team) {
      const Real chosen = at(found, column);
      at(found, column) = at(step, column);
      at(step, column) = pivot == 0 && column < size ? 0 : chosen / pivot;
    }
    sync();
    const int first_row = width > size ? 0 : step + 1;
    const int columns = width - step - 1;
    for (int64_t cell = member; cell < int64_t{size - first_row} * columns; cell += team) {
      const int row = first_row + static_cast<int>(cell / columns);
      const int column = step + 1 + static_cast<int>(cell % columns);
      if (row != step) {
        at(row, column) -= at(row, step) * at(step, column);
      }
    }
    sync();
    return found == step ? pivot : -pivot;
  }
};

template <class Real>
__global__ void eliminate_kernel(Real* matrices, Real* determinants, int64_t count, int size, int width, int team) {
  pdl_wait_and_trigger();
  const int64_t index = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) / team;
  if (index < count) {
    const Elimination<Real> elimination{matrices + index * size * width, size, width,
                                        static_cast<int>(threadIdx.x) % team, team};
    Real determinant = 1;
    for (int step = 0; step < size; ++step) {
      determinant *= elimination.eliminate(step);
    }
    if (elimination.member == 0) {
      determinants[index] = determinant;
    }
  }
}

}  // namespace detail

template <class Index, class Real>
Status run_elimination(Stream stream, Real* matrices, Real* determinants, int64_t count, int64_t size, int64_t width) {
  const int team = size <= 4 ? 1 : power_of_two(size * width / 4, kWarpSize, 512);
  const int threads = team == 1 ? 64 : team;
  return launch_with_pdl(detail::eliminate_kernel<Real>, {divide_up(count, threads / team), threads, kTeamSharedBytes},
                         stream, matrices, determinants, count, static_cast<int>(size), static_cast<int>(width), team);
}

}  // namespace plugsmith

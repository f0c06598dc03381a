// CUDA's keywords, indices and grids for a plain C++ compiler.
#pragma once

#include <cstdint>
#include <functional>

#include "plugsmith/emulator/block.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): these names are CUDA's.
#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

inline thread_local dim3 threadIdx;
inline thread_local dim3 blockIdx;
inline thread_local dim3 blockDim;
inline thread_local dim3 gridDim;

inline void __syncthreads(plugsmith::emulator::Site site = plugsmith::emulator::Site::here()) {
  plugsmith::emulator::Block::current().barrier(site);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace plugsmith::emulator {

/// Few multiprocessors, so that small tests make blocks share work; as much shared memory as an H100.
constexpr int kMultiprocessors = 6;
constexpr int kSharedBytes = 227 << 10;

inline uint64_t volume(dim3 size) { return uint64_t{size.x} * size.y * size.z; }

inline dim3 unflatten(uint64_t index, dim3 size) {
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

/// Runs a whole launch, one block after another. It refuses the configurations that a GPU refuses.
inline Status run_grid(dim3 grid, dim3 block, size_t shared_bytes, std::function<void()> kernel) {
  if (volume(block) == 0 || volume(block) > 1024 || block.z > 64 || grid.x > INT32_MAX || grid.y > 65535 ||
      grid.z > 65535 || shared_bytes > kSharedBytes) {
    return Status::error("no GPU can launch a grid of ", grid.x, "x", grid.y, "x", grid.z, " with blocks of ", block.x,
                         "x", block.y, "x", block.z, " and ", shared_bytes, " bytes of shared memory");
  }
  gridDim = grid;
  blockDim = block;
  Block runner(
      static_cast<int>(volume(block)), shared_bytes, [block](int thread) { threadIdx = unflatten(thread, block); },
      std::move(kernel));
  for (uint64_t step = 0; step < volume(grid); ++step) {
    blockIdx = unflatten(schedule == Schedule::kReverse ? volume(grid) - 1 - step : step, grid);
    if (const Status status = runner.run(); !status.ok()) {
      return Status::error(status.message(), ", in block (", blockIdx.x, ",", blockIdx.y, ",", blockIdx.z, ")");
    }
  }
  return {};
}

}  // namespace plugsmith::emulator

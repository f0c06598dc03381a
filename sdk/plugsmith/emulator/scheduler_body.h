// Defines the functions of scheduler.h.
#pragma once

#include "plugsmith/emulator/block.h"
#include "plugsmith/emulator/scheduler.h"

// NOLINTBEGIN(misc-definitions-in-headers): they are inline unless just one file includes this.
namespace plugsmith::emulator {

PLUGSMITH_SCHEDULER Status run_grid(dim3 grid, dim3 block, size_t shared_bytes, Callback<> kernel) {
  if (volume(block) == 0 || volume(block) > 1024 || block.z > 64 || grid.x > INT32_MAX || grid.y > 65535 ||
      grid.z > 65535 || shared_bytes > static_cast<size_t>(most_shared_bytes())) {
    return Status::error("no GPU can launch a grid of ", grid.x, "x", grid.y, "x", grid.z, " with blocks of ", block.x,
                         "x", block.y, "x", block.z, " and ", shared_bytes, " bytes of shared memory");
  }
  gridDim = grid;
  blockDim = block;
  Block runner(block, shared_bytes, kernel);
  for (uint64_t step = 0; step < volume(grid); ++step) {
    blockIdx = unflatten(schedule == Schedule::kReverse ? volume(grid) - 1 - step : step, grid);
    if (const Status status = runner.run(); !status.ok()) {
      return Status::error(status.message(), ", in block (", blockIdx.x, ",", blockIdx.y, ",", blockIdx.z, ")");
    }
  }
  return {};
}

PLUGSMITH_SCHEDULER void* shared_memory() { return Block::current().shared_memory(); }
PLUGSMITH_SCHEDULER void barrier(Site site) { Block::current().barrier(site); }

PLUGSMITH_SCHEDULER void defer_copy(void* target, const void* bytes) { Block::current().copies().add(target, bytes); }
PLUGSMITH_SCHEDULER void close_copy_group() { Block::current().copies().close_group(); }
PLUGSMITH_SCHEDULER void finish_copies(int latest_groups_to_leave) {
  Block::current().copies().finish(latest_groups_to_leave);
}

PLUGSMITH_SCHEDULER void meet_untyped(const char* what, uint32_t lanes, Site site, void* offer,
                                      Callback<void* const*> combine) {
  Block::current().meet(what, lanes, site, offer, combine);
}

}  // namespace plugsmith::emulator
// NOLINTEND(misc-definitions-in-headers)

// The draw: a number for each run of a plugin, from which its random values follow.
//
// A kernel makes it, and counts the runs in device memory, because a replayed CUDA graph repeats its arguments.
#pragma once

#include <unistd.h>

#include <atomic>

#include "plugsmith/device/atomic.h"
#include "plugsmith/kernels/chain.h"
#include "plugsmith/operator.h"

namespace plugsmith {
namespace {  // Each translation unit has counts of its own.

struct RunCount {
  uint32_t instance;
  uint32_t runs;
};

/// The number of run counters. `enqueue` may not allocate, so instances take these in turn. One whose count another has
/// taken starts again.
constexpr uint32_t kRunCounts = 4096;

__device__ RunCount seeded_runs[kRunCounts];
__device__ unsigned long long unseeded_runs;

__global__ void seeded_draw_kernel(int64_t* draw, uint32_t instance) {
  pdl_wait_and_trigger();
  RunCount& count = seeded_runs[instance % kRunCounts];
  if (count.instance != instance) {
    count = {instance, 0};
  }
  *draw = count.runs++;
}

__global__ void unseeded_draw_kernel(int64_t* draw, uint64_t entropy) {
  pdl_wait_and_trigger();
  *draw = static_cast<int64_t>(entropy + atomic_add(&unseeded_runs, 1ULL));
}

/// A seeded draw is how often this instance has run before. Any other is new in every process too.
inline Status run_draw(const Call& call, int64_t* draw, bool is_seeded) {
  if (is_seeded) {
    static std::atomic<uint32_t> instances{0};
    if (call.instance == 0) {
      call.instance = ++instances;
    }
    return launch_with_pdl(seeded_draw_kernel, {1, 1}, call.stream, draw, call.instance);
  }
  uint64_t entropy = 0;
  if (getentropy(&entropy, sizeof(entropy)) != 0) {
    return Status::error("the system gives no random bytes; give the node a seed");
  }
  return launch_with_pdl(unseeded_draw_kernel, {1, 1}, call.stream, draw, entropy);
}

}  // namespace
}  // namespace plugsmith

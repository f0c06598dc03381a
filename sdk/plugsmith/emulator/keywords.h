// CUDA's keywords for a plain C++ compiler.
#pragma once

#include "plugsmith/emulator/scheduler.h"

#ifndef PLUGSMITH_SEPARATE_SCHEDULER
#include "plugsmith/emulator/scheduler_body.h"
#endif

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): these names are CUDA's.
#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)

inline void __syncthreads(plugsmith::emulator::Site site = plugsmith::emulator::Site::here()) {
  plugsmith::emulator::barrier(site);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

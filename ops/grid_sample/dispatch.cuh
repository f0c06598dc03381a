// Chooses the kernel, from the shapes alone. TensorRT is not asked to time the three as tactics: it would do so on an
// arbitrary grid, and how the grid scatters is exactly what decides between them.
#pragma once

#include "grid_sample/channel_last.cuh"
#include "grid_sample/direct.cuh"
#include "grid_sample/repacked.cuh"
#include "grid_sample/staged.cuh"
#include "grid_sample/variants.h"

namespace plugsmith::grid_sample {

/// Whether every index that the kernels form from the extents fits in 32 bits, with room for their margins.
inline bool has_narrow_indices(const Problem& problem) {
  constexpr int64_t kPlane = int64_t{1} << 28;
  constexpr int64_t kCount = int64_t{1} << 30;
  return problem.texels() < kPlane && problem.pixels() < kPlane && problem.batch * problem.pixels() < kCount &&
         problem.batch * problem.channels < kCount;
}

/// Whether to use one of the kernels that first copy the input.
inline bool wants(Kernel kernel, const Problem& problem) {
  if (problem.options.kernel != Kernel::kAuto) {
    return problem.options.kernel == kernel;
  }
  return problem.channels >= (kernel == Kernel::kStaged ? kFewestChannelsToStage : kFewestChannelsToRepack) &&
         problem.texels() <= kMostTexelsPerPixelToCopy * problem.pixels();
}

template <class T, int Rank, Mode M>
Status run_narrow(const Problem& problem, const DeviceLimits& device) {
  if constexpr (Rank == 2) {
    constexpr int kLarge = 16 / sizeof(T);
    constexpr int kSmall = 8 / sizeof(T);
    const StagedPlan large(problem, device, kLarge, sizeof(T));
    const StagedPlan small(problem, device, kSmall, sizeof(T));
    if (large.fits() && problem.channels > kSmall && wants(Kernel::kStaged, problem)) {
      return launch_staged<T, M, kLarge>(problem, large);
    }
    if (small.fits() && wants(Kernel::kStaged, problem)) {
      return launch_staged<T, M, kSmall>(problem, small);
    }
  }
  if constexpr (M != Mode::kNearest && kTaps<Rank, M> <= 16) {  // With a single tap, a second pass never pays.
    if (can_repack<T>(problem) && wants(Kernel::kRepacked, problem)) {
      return launch_repacked<T, Rank, M>(problem);
    }
  }
  constexpr int kStep = greater(1, lesser(4, 16 / kTaps<Rank, M>));  // At most 16 loads in flight
  return (problem.channels == 1 ? launch_direct<T, uint32_t, Rank, M, 1>
                                : launch_direct<T, uint32_t, Rank, M, kStep>)(problem, device);
}

template <class T, int Rank, Mode M>
Status run_mode(const Problem& problem) {
  if constexpr (is_compiled(Rank, M) && kHasChannelLast) {
    if (problem.is_channel_last) {
      return launch_channel_last<T, Rank, M>(problem);
    }
  }
  if constexpr (is_compiled(Rank, M)) {
    return (has_narrow_indices(problem) ? run_narrow<T, Rank, M>
                                        : launch_direct<T, uint64_t, Rank, M, 1>)(problem, device_limits());
  } else {
    return missing_variant("rank or mode");
  }
}

template <class T, int Rank>
Status run_rank(const Problem& problem) {
  switch (problem.options.mode) {
    case Mode::kNearest: return run_mode<T, Rank, Mode::kNearest>(problem);
    case Mode::kCubic: return run_mode<T, Rank, Mode::kCubic>(problem);
    default: return run_mode<T, Rank, Mode::kLinear>(problem);
  }
}

template <class T>
Status run(const Problem& problem) {
  if (problem.batch * problem.channels * problem.pixels() == 0) {
    return {};
  }
  return problem.rank == 2 ? run_rank<T, 2>(problem) : run_rank<T, 3>(problem);
}

}  // namespace plugsmith::grid_sample

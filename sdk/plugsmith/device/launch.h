// Starting kernels, and the facts about the device that decide how.
#pragma once

#include <cstddef>
#include <tuple>

#include "plugsmith/device/runtime.h"
#include "plugsmith/status.h"
#include "plugsmith/stream.h"

namespace plugsmith {

struct DeviceLimits {
  int multiprocessors = 0;
  int shared_bytes = 0;  ///< The most that one block can have.
};

struct Launch {
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;
  Stream stream = nullptr;

  /// Programmatic dependent launch (PDL, sm_90 and later) lets the kernel start while the one before it drains. The
  /// kernel must call `pdl_wait` before it touches anything that the earlier one writes.
  bool use_pdl = false;

  bool empty() const { return grid.x == 0 || grid.y == 0 || grid.z == 0; }
};

#ifdef __CUDACC__

namespace detail {

inline int device_attribute(cudaDeviceAttr attribute) {
  int device = 0;
  int value = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&value, attribute, device);
  return value;
}

inline Status status_of(cudaError_t error) {
  if (error == cudaSuccess) {
    return {};
  }
  cudaGetLastError();
  if (error != cudaErrorNoKernelImageForDevice && error != cudaErrorInvalidDeviceFunction) {
    return Status::error("CUDA: ", cudaGetErrorString(error));
  }
  std::string built;
#ifdef __CUDA_ARCH_LIST__
  for (const int architecture : {__CUDA_ARCH_LIST__}) {
    built += " sm_" + std::to_string(architecture / 10);
  }
#endif
  const int gpu =
      10 * device_attribute(cudaDevAttrComputeCapabilityMajor) + device_attribute(cudaDevAttrComputeCapabilityMinor);
  return Status::error("the library has no code for this GPU (sm_", gpu, "); it was built for", built,
                       "; build it again with --arch ", gpu);
}

inline Status launch_untyped(const void* kernel, const Launch& config, void** arguments) {
  constexpr size_t kSharedBytesWithoutAsking = 48 << 10;
  if (config.shared_bytes > kSharedBytesWithoutAsking) {
    // Always the device's limit: the setting belongs to the kernel, which other contexts may be launching too.
    PLUGSMITH_TRY(status_of(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                                 device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin))));
  }
#if CUDART_VERSION >= 12030
  if (config.use_pdl) {
    cudaFuncAttributes compiled{};
    PLUGSMITH_TRY(status_of(cudaFuncGetAttributes(&compiled, kernel)));
    if (compiled.ptxVersion >= 90) {  // Code for older GPUs lacks the wait, even when it runs on a newer one.
      cudaLaunchAttribute overlap{};
      overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
      overlap.val.programmaticStreamSerializationAllowed = 1;
      const cudaLaunchConfig_t extended{config.grid, config.block, config.shared_bytes, config.stream, &overlap, 1};
      return status_of(cudaLaunchKernelExC(&extended, kernel, arguments));
    }
  }
#endif
  return status_of(cudaLaunchKernel(kernel, config.grid, config.block, arguments, config.shared_bytes, config.stream));
}

}  // namespace detail

inline DeviceLimits device_limits() {
  return {detail::device_attribute(cudaDevAttrMultiProcessorCount),
          detail::device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)};
}

#else

inline DeviceLimits device_limits() { return {emulator::kMultiprocessors, emulator::most_shared_bytes()}; }

#endif

/// Queues `kernel(arguments...)`. An empty grid does nothing.
template <class... Parameters, class... Arguments>
Status launch(void (*kernel)(Parameters...), const Launch& config, const Arguments&... arguments) {
  if (config.empty()) {
    return {};
  }
  std::tuple<Parameters...> values(arguments...);
#ifdef __CUDACC__
  return std::apply(
      [&](auto&... value) {
        void* pointers[] = {&value..., nullptr};
        return detail::launch_untyped(reinterpret_cast<const void*>(kernel), config, pointers);
      },
      values);
#else
  emulator::log_queued("a kernel's launch", config.stream);
  return emulator::run_grid(config.grid, config.block, config.shared_bytes, [&] { std::apply(kernel, values); });
#endif
}

/// Waits until the previous kernel has ended and its writes are visible. Without Launch::use_pdl, it does nothing.
PLUGSMITH_DEVICE void pdl_wait() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Lets a following kernel that uses PDL start as soon as there is room for it.
PLUGSMITH_DEVICE void pdl_trigger() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace plugsmith

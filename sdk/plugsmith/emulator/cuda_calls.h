// The few calls of CUDA's runtime that an `enqueue` commonly makes, on host memory.
#pragma once

#include <cstdlib>
#include <cstring>

#include "plugsmith/emulator/stream.h"

// NOLINTBEGIN(readability-identifier-naming): these names are CUDA's.
using cudaStream_t = plugsmith::Stream;
enum cudaError_t { cudaSuccess, cudaErrorMemoryAllocation = 2 };
enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice, cudaMemcpyDefault };

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t error) { return error == cudaSuccess ? "no error" : "out of memory"; }

inline cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t stream = nullptr) {
  plugsmith::emulator::log_queued("cudaMemsetAsync", stream);
  if (bytes > 0) {
    std::memset(target, value, bytes);
  }
  return cudaSuccess;
}

inline cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind /*kind*/,
                                   cudaStream_t stream = nullptr) {
  plugsmith::emulator::log_queued("cudaMemcpyAsync", stream);
  if (bytes > 0) {
    std::memmove(target, source, bytes);
  }
  return cudaSuccess;
}

inline cudaError_t cudaMemset(void* target, int value, size_t bytes) { return cudaMemsetAsync(target, value, bytes); }

inline cudaError_t cudaMemcpy(void* target, const void* source, size_t bytes, cudaMemcpyKind kind) {
  return cudaMemcpyAsync(target, source, bytes, kind);
}

template <class T>
cudaError_t cudaMalloc(T** pointer, size_t bytes) {
  plugsmith::emulator::log_blocking("cudaMalloc");
  *pointer = static_cast<T*>(std::aligned_alloc(256, bytes / 256 * 256 + 256));
  return *pointer != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

inline cudaError_t cudaFree(void* pointer) {
  plugsmith::emulator::log_blocking("cudaFree");
  std::free(pointer);
  return cudaSuccess;
}

inline cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) {
  plugsmith::emulator::log_blocking("cudaStreamSynchronize");
  return cudaSuccess;
}

inline cudaError_t cudaDeviceSynchronize() {
  plugsmith::emulator::log_blocking("cudaDeviceSynchronize");
  return cudaSuccess;
}
// NOLINTEND(readability-identifier-naming)

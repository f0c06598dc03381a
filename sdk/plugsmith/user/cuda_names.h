// More of CUDA's names for the emulator, so that kernels which were not written against device.h run there too.
#pragma once

#include <algorithm>
#include <utility>

#include "plugsmith/device.h"

#ifndef __CUDACC__

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): these names are CUDA's.
#define __shared__ static thread_local  // Blocks run one after another.

using std::max;
using std::min;

template <class T, class U>
T atomicAdd(T* address, U value) {
  return plugsmith::atomic_add(address, static_cast<T>(value));
}

template <class T, class U>
T atomicExch(T* address, U value) {
  return std::exchange(*address, static_cast<T>(value));
}

template <class T, class U>
T atomicMin(T* address, U value) {
  return plugsmith::atomic_min(address, static_cast<T>(value));
}

template <class T, class U>
T atomicMax(T* address, U value) {
  return atomicExch(address, max(*address, static_cast<T>(value)));
}

template <class T, class U>
T atomicCAS(T* address, U expected, U desired) {
  return plugsmith::atomic_compare_exchange(address, static_cast<T>(expected), static_cast<T>(desired));
}

template <class T>
T __ldg(const T* address) {
  return *address;
}

inline float rsqrtf(float value) { return 1 / std::sqrt(value); }
inline float __fdividef(float a, float b) { return a / b; }
#define __expf expf  // The C library declares these two, but does not define them.
#define __logf logf
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

#endif

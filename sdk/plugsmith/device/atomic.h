// Atomic updates of global or shared memory. Each returns the old value. The emulator runs one thread at a time.
#pragma once

#include "plugsmith/device/runtime.h"

namespace plugsmith {

template <class T>
PLUGSMITH_DEVICE T atomic_add(T* address, T value) {
#ifdef __CUDACC__
  return atomicAdd(address, value);
#else
  const T old = *address;
  *address = old + value;
  return old;
#endif
}

template <class T>
PLUGSMITH_DEVICE T atomic_min(T* address, T value) {
#ifdef __CUDACC__
  return atomicMin(address, value);
#else
  const T old = *address;
  *address = value < old ? value : old;
  return old;
#endif
}

template <class T>
PLUGSMITH_DEVICE T atomic_or(T* address, T value) {
#ifdef __CUDACC__
  return atomicOr(address, value);
#else
  const T old = *address;
  *address = old | value;
  return old;
#endif
}

template <class T>
PLUGSMITH_DEVICE T atomic_compare_exchange(T* address, T expected, T desired) {
#ifdef __CUDACC__
  return atomicCAS(address, expected, desired);
#else
  const T old = *address;
  *address = old == expected ? desired : old;
  return old;
#endif
}

}  // namespace plugsmith

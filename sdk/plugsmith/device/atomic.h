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

/// Gives a word to blocks that are running, which `peek` at it. Nothing else is ordered by this.
template <class T>
PLUGSMITH_DEVICE void publish(T* address, T value) {
  *static_cast<volatile T*>(address) = value;
}

template <class T>
PLUGSMITH_DEVICE T peek(const T* address) {
  return *static_cast<const volatile T*>(address);
}

/// Sleeps between two polls of a word. The emulator runs one block at a time, so there a wait for another would never
/// end.
PLUGSMITH_DEVICE void back_off([[maybe_unused]] unsigned nanoseconds) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
  __nanosleep(nanoseconds);
#elif !defined(__CUDACC__)
  emulator::fault("deadlock: it waits for a block that has not started");
#endif
}

}  // namespace plugsmith

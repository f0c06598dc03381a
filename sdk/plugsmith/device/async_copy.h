// Copies from global to shared memory that run behind the thread (sm_80 and later; plain copies before).
// The emulator poisons the target at once and copies only at the wait, so that reading too early shows.
#pragma once

#include "plugsmith/device/memory.h"

namespace plugsmith {

/// Starts a copy of 16 aligned bytes. Unless `real`, `source` is not read and the target becomes zeros.
PLUGSMITH_DEVICE void copy_async(void* target, const void* source, bool real = true) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(target));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(source), "r"(real ? 16 : 0)
               : "memory");
#else
  using Bytes = Vector<uint32_t, 4>;
  const Bytes bytes = real ? load<Bytes>(source) : Bytes{};
#ifdef __CUDACC__
  store(target, bytes);
#else
  store(target, Bytes{{~0U, ~0U, ~0U, ~0U}});
  emulator::Block::current().pending_copies().back().emplace_back([=] { store(target, bytes); });
#endif
#endif
}

/// Makes a group of the thread's copies since the last call.
PLUGSMITH_DEVICE void commit_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#elif !defined(__CUDACC__)
  emulator::Block::current().pending_copies().emplace_back();
#endif
}

/// Waits for all but the thread's `Latest` groups. Other threads also need a barrier to see the data.
template <int Latest>
PLUGSMITH_DEVICE void await_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Latest) : "memory");
#elif !defined(__CUDACC__)
  for (auto& groups = emulator::Block::current().pending_copies(); groups.size() > Latest + 1;
       groups.erase(groups.begin())) {
    for (const auto& copy : groups.front()) {
      copy();
    }
  }
#endif
}

}  // namespace plugsmith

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
  emulator::defer_copy(target, &bytes);
#endif
#endif
}

/// Makes a group of the thread's copies since the last call.
PLUGSMITH_DEVICE void commit_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#elif !defined(__CUDACC__)
  emulator::close_copy_group();
#endif
}

/// Waits for all but the thread's `Latest` groups. Other threads also need a barrier to see the data.
template <int Latest>
PLUGSMITH_DEVICE void await_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Latest) : "memory");
#elif !defined(__CUDACC__)
  emulator::finish_copies(Latest);
#endif
}

/// A block's copies of contiguous bytes, one at a time. From sm_90 on, the copy engine makes them.
class BlockCopy {
 public:
  /// All `Threads` threads make each call. `signal` is in shared memory, and a barrier must come before `start`.
  PLUGSMITH_DEVICE explicit BlockCopy([[maybe_unused]] uint64_t* signal) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12000
    signal_ = static_cast<uint32_t>(__cvta_generic_to_shared(signal));
    if (threadIdx.x == 0) {
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async.shared::cta;" ::"r"(signal_) : "memory");
    }
#endif
  }

  /// Starts copying `bytes`, which is a multiple of 16 for each thread, and at most `MostBytes`.
  template <int Threads, int MostBytes>
  PLUGSMITH_DEVICE void start(void* target, const void* source, int bytes) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12000
    if (threadIdx.x == 0) {
      asm volatile(
          "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%2], %3;"
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %3, [%2];" ::"r"(
              static_cast<uint32_t>(__cvta_generic_to_shared(target))),
          "l"(source), "r"(signal_), "r"(bytes)
          : "memory");
    }
#else
    PLUGSMITH_UNROLL
    for (int first = 0; first < MostBytes; first += 16 * Threads) {
      if (const int offset = first + 16 * static_cast<int>(threadIdx.x); first < bytes) {
        copy_async(static_cast<char*>(target) + offset, static_cast<const char*>(source) + offset);
      }
    }
    commit_copies();
#endif
  }

  /// A barrier must follow before the data is read, and before the next `start`.
  PLUGSMITH_DEVICE void await() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12000
    asm volatile(
        "{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again;}" ::"r"(
            signal_),
        "r"(parity_)
        : "memory");
    parity_ ^= 1;
#else
    await_copies<0>();
#endif
  }

 private:
  [[maybe_unused]] uint32_t signal_ = 0;
  [[maybe_unused]] uint32_t parity_ = 0;
};

}  // namespace plugsmith

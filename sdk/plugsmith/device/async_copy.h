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

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12000
#define PLUGSMITH_HAS_COPY_ENGINE
#endif

namespace detail {

#ifdef PLUGSMITH_HAS_COPY_ENGINE

/// PTX's mbarrier, by its address in shared memory.
struct Signal {
  uint32_t address;

  PLUGSMITH_DEVICE explicit Signal(uint64_t* word) : address(static_cast<uint32_t>(__cvta_generic_to_shared(word))) {}

  PLUGSMITH_DEVICE void prepare(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1; fence.proxy.async.shared::cta;" ::"r"(address), "r"(arrivals)
                 : "memory");
  }

  PLUGSMITH_DEVICE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }

  /// Starts a copy, which arrives when it is complete.
  PLUGSMITH_DEVICE void copy(void* target, const void* source, int bytes) const {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%2], %3;"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %3, [%2];" ::"r"(
            static_cast<uint32_t>(__cvta_generic_to_shared(target))),
        "l"(source), "r"(address), "r"(bytes)
        : "memory");
  }

  /// Waits for all arrivals of a round. The one before round 0 counts as complete.
  PLUGSMITH_DEVICE void await(uint32_t round) const {
    asm volatile(
        "{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again;}" ::"r"(
            address),
        "r"(round & 1)
        : "memory");
  }
};

#endif

template <int Threads, int MostBytes>
PLUGSMITH_DEVICE void copy_by_threads(void* target, const void* source, int bytes) {
  PLUGSMITH_UNROLL
  for (int first = 0; first < MostBytes; first += 16 * Threads) {
    if (const int offset = first + 16 * static_cast<int>(threadIdx.x); first < bytes) {
      copy_async(static_cast<char*>(target) + offset, static_cast<const char*>(source) + offset);
    }
  }
  commit_copies();
}

}  // namespace detail

/// A block's copies of contiguous bytes, one at a time. From sm_90 on, the copy engine makes them.
class BlockCopy {
 public:
  /// All `Threads` threads make each call. `signal` is in shared memory, and a barrier must come before `start`.
  PLUGSMITH_DEVICE explicit BlockCopy(uint64_t* signal) : signal_(signal) {
#ifdef PLUGSMITH_HAS_COPY_ENGINE
    if (threadIdx.x == 0) {
      detail::Signal(signal_).prepare(1);
    }
#endif
  }

  /// Starts copying `bytes`, which is a multiple of 16 for each thread, and at most `MostBytes`.
  template <int Threads, int MostBytes>
  PLUGSMITH_DEVICE void start(void* target, const void* source, int bytes) {
#ifdef PLUGSMITH_HAS_COPY_ENGINE
    if (threadIdx.x == 0) {
      detail::Signal(signal_).copy(target, source, bytes);
    }
#else
    detail::copy_by_threads<Threads, MostBytes>(target, source, bytes);
#endif
  }

  /// A barrier must follow before the data is read, and before the next `start`.
  PLUGSMITH_DEVICE void await() {
#ifdef PLUGSMITH_HAS_COPY_ENGINE
    detail::Signal(signal_).await(round_++);
#else
    await_copies<0>();
#endif
  }

 private:
  [[maybe_unused]] uint64_t* signal_;
  [[maybe_unused]] uint32_t round_ = 0;
};

/// A queue of a block's copies, in `Slots` buffers of `Bytes`. All `Threads` threads make each call. With the copy
/// engine no call is a barrier, so warps can drift apart as far as the queue is long.
template <int Threads, int Slots, int Bytes>
class CopyQueue {
 public:
  static constexpr int kSharedBytes = Slots * (Bytes + 16);

  /// A barrier must come before `push`.
  PLUGSMITH_DEVICE explicit CopyQueue(void* shared) : shared_(static_cast<char*>(shared)) {
#ifdef PLUGSMITH_HAS_COPY_ENGINE
    if (threadIdx.x < Slots) {
      filled(threadIdx.x).prepare(1);
      emptied(threadIdx.x).prepare(Threads / kWarpSize);
    }
#endif
  }

  /// Starts copying `bytes`, which is a multiple of 16 for each thread. The queue must not be full.
  PLUGSMITH_DEVICE void push(const void* source, int bytes) {
#ifdef PLUGSMITH_HAS_COPY_ENGINE
    if (threadIdx.x == 0) {
      emptied(pushed_).await(pushed_ / Slots - 1);
      filled(pushed_).copy(buffer(pushed_), source, bytes);
    }
    __syncwarp();
#else
    __syncthreads();
    detail::copy_by_threads<Threads, Bytes>(buffer(pushed_), source, bytes);
#endif
    ++pushed_;
  }

  /// Waits for the oldest copy.
  PLUGSMITH_DEVICE const void* front() const {
#ifdef PLUGSMITH_HAS_COPY_ENGINE
    filled(popped_).await(popped_ / Slots);
#else
    await_copies<0>();
    __syncthreads();
#endif
    return buffer(popped_);
  }

  PLUGSMITH_DEVICE void pop() {
#ifdef PLUGSMITH_HAS_COPY_ENGINE
    __syncwarp();
    if (threadIdx.x % kWarpSize == 0) {
      emptied(popped_).arrive();
    }
#endif
    ++popped_;
  }

 private:
  PLUGSMITH_DEVICE char* buffer(uint32_t number) const { return shared_ + number % Slots * Bytes; }

#ifdef PLUGSMITH_HAS_COPY_ENGINE
  PLUGSMITH_DEVICE uint64_t* signals() const { return reinterpret_cast<uint64_t*>(shared_ + Slots * Bytes); }
  PLUGSMITH_DEVICE detail::Signal filled(uint32_t number) const { return detail::Signal(signals() + number % Slots); }
  PLUGSMITH_DEVICE detail::Signal emptied(uint32_t number) const {
    return detail::Signal(signals() + Slots + number % Slots);
  }
#endif

  char* shared_;
  uint32_t pushed_ = 0;
  uint32_t popped_ = 0;
};

#undef PLUGSMITH_HAS_COPY_ENGINE

}  // namespace plugsmith

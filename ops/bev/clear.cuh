// Zeroing a buffer from within a kernel. Unlike a memset, that can overlap the kernel after it.
#pragma once

#include "bev/problem.h"
#include "plugsmith/device.h"

namespace plugsmith::bev {

constexpr int kThreads = 256;

template <class T>
using Packet = Vector<T, kPacketBytes / sizeof(T)>;

PLUGSMITH_DEVICE int64_t thread_in_grid() { return int64_t{blockIdx.x} * kThreads + threadIdx.x; }
PLUGSMITH_DEVICE int64_t threads_in_grid() { return int64_t{gridDim.x} * kThreads; }

/// The whole grid takes part.
template <class T>
PLUGSMITH_DEVICE void clear(T* data, int64_t count) {
  constexpr int kStep = kPacketBytes / sizeof(T);
  const int64_t packets = is_aligned(data, kPacketBytes) ? count / kStep : 0;
  for (int64_t index = thread_in_grid(); index < packets; index += threads_in_grid()) {
    store(data + index * kStep, Packet<uint32_t>{});
  }
  for (int64_t index = packets * kStep + thread_in_grid(); index < count; index += threads_in_grid()) {
    data[index] = T{};
  }
}

}  // namespace plugsmith::bev

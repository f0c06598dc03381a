// Launches for work whose amount only the device knows.
#pragma once

#include "plugsmith/kernels/chain.h"

namespace plugsmith::sparse {

constexpr int kThreads = 256;

/// Shares the items from 0 to `count` among the threads of a `spread` launch.
template <class Index, class Visit>
PLUGSMITH_DEVICE void for_each_item(Index count, const Visit& visit) {
  PLUGSMITH_NO_UNROLL
  for (Index item = blockIdx.x * kThreads + threadIdx.x; item < count; item += gridDim.x * kThreads) {
    visit(item);
  }
}

/// The grid for up to `most` items. It never exceeds what the GPU holds at once, so that unused capacity costs no time.
inline Grid spread(int64_t most) { return {lesser(divide_up(most, kThreads), resident_blocks(kThreads)), kThreads}; }

}  // namespace plugsmith::sparse

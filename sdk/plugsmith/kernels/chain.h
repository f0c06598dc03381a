// What all skeletons share: programmatic dependent launch (PDL), and division by a launch's constants.
#pragma once

#include <algorithm>
#include <cstdint>

#include "plugsmith/device/launch.h"
#include "plugsmith/device/math.h"

namespace plugsmith {

/// Waits for the previous kernel, and lets the next one start. Every kernel that `launch_with_pdl` starts calls this,
/// or `pdl_wait`, before it touches global memory.
PLUGSMITH_DEVICE void pdl_wait_and_trigger() {
  pdl_wait();
  pdl_trigger();
}

struct Grid {
  int64_t blocks;
  int threads;
  size_t shared_bytes = 0;
};

template <class Kernel, class... Arguments>
Status launch_with_pdl(Kernel kernel, Grid grid, Stream stream, const Arguments&... arguments) {
  if (grid.blocks > INT32_MAX) {
    return Status::error("a tensor is too large: it needs ", grid.blocks, " blocks of threads");
  }
  return launch(
      kernel,
      {static_cast<unsigned>(grid.blocks), static_cast<unsigned>(grid.threads), grid.shared_bytes, stream, true},
      arguments...);
}

/// Enough blocks of `threads` to fill the GPU once.
inline int64_t resident_blocks(int threads) { return int64_t{device_limits().multiprocessors} * (2048 / threads); }

/// The least power of two that is at least `value`, within the limits.
inline int power_of_two(int64_t value, int least, int most) {
  int power = least;
  while (power < value && power < most) {
    power *= 2;
  }
  return power;
}

/// Divides indices that are not negative by an extent. An extent of 0, by which nothing real is divided, counts as 1.
template <class Index>
class Radix {
 public:
  explicit Radix(int64_t extent) : divisor_(static_cast<Unsigned>(std::max<int64_t>(extent, 1))) {}

  PLUGSMITH_HOST_DEVICE Index value() const { return static_cast<Index>(divisor_.value()); }
  PLUGSMITH_HOST_DEVICE friend Index operator/(Index index, const Radix& radix) {
    return static_cast<Index>(radix.divisor_.divide(static_cast<Unsigned>(index)));
  }
  PLUGSMITH_HOST_DEVICE friend Index operator%(Index index, const Radix& radix) {
    return index - index / radix * radix.value();
  }

 private:
  using Unsigned = std::make_unsigned_t<Index>;
  Divisor<Unsigned> divisor_;
};

}  // namespace plugsmith

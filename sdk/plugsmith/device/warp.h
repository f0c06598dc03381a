// Exchanges within a warp. Every lane in `lanes` must make the same call; the emulator reports those that do not.
#pragma once

#include <cstdint>

#include "plugsmith/device/runtime.h"

namespace plugsmith {

constexpr uint32_t kAllLanes = 0xffffffffU;

PLUGSMITH_DEVICE int lane_index() {
  return static_cast<int>(((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) % kWarpSize);
}

/// A bit for each lane before this one.
PLUGSMITH_DEVICE uint32_t lanes_below() { return (1U << lane_index()) - 1; }

PLUGSMITH_DEVICE int count_bits(uint32_t lanes) {
#ifdef __CUDACC__
  return __popc(lanes);
#else
  return __builtin_popcount(lanes);
#endif
}

/// The place of the lowest bit that is set. There must be one.
PLUGSMITH_DEVICE int lowest_bit(uint32_t bits) {
#ifdef __CUDACC__
  return __ffs(static_cast<int>(bits)) - 1;
#else
  return __builtin_ctz(bits);
#endif
}

#ifdef __CUDACC__

/// The `value` of lane `source`.
template <class T>
PLUGSMITH_DEVICE T shuffle(T value, int source, uint32_t lanes = kAllLanes) {
  return __shfl_sync(lanes, value, source);
}

/// The `value` of the lane whose index is this one's xor `bits`.
template <class T>
PLUGSMITH_DEVICE T shuffle_xor(T value, int bits, uint32_t lanes = kAllLanes) {
  return __shfl_xor_sync(lanes, value, bits);
}

/// One bit per lane whose `predicate` holds.
PLUGSMITH_DEVICE uint32_t ballot(bool predicate, uint32_t lanes = kAllLanes) { return __ballot_sync(lanes, predicate); }

/// The bits that any of the warp's lanes has.
PLUGSMITH_DEVICE uint32_t warp_or(uint32_t bits) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  return __reduce_or_sync(kAllLanes, bits);
#else
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    bits |= shuffle_xor(bits, distance);
  }
  return bits;
#endif
}

/// A barrier for one warp, which also orders its accesses to memory.
PLUGSMITH_DEVICE void sync_warp(uint32_t lanes = kAllLanes) { __syncwarp(lanes); }

#else

template <class T>
T shuffle(T value, int source, uint32_t lanes = kAllLanes, emulator::Site site = emulator::Site::here()) {
  struct Offer {
    T value;
    int source;
    T result;
  } mine{value, source & (kWarpSize - 1), {}};
  emulator::meet("shuffle", lanes, site, mine, [&](const auto& offers) {
    for (Offer* offer : offers) {
      if (offer != nullptr) {
        if (offers[offer->source] == nullptr) {
          emulator::fault("divergent shuffle at ", site.text(), ": lane ", offer->source, " is read but takes no part");
        }
        offer->result = offers[offer->source]->value;
      }
    }
  });
  return mine.result;
}

template <class T>
T shuffle_xor(T value, int bits, uint32_t lanes = kAllLanes, emulator::Site site = emulator::Site::here()) {
  return shuffle(value, lane_index() ^ bits, lanes, site);
}

namespace detail {

inline uint32_t join_bits(const char* what, uint32_t mine, uint32_t lanes, emulator::Site site) {
  emulator::meet(what, lanes, site, mine, [](const auto& votes) {
    uint32_t all = 0;
    for (const uint32_t* vote : votes) {
      all |= vote != nullptr ? *vote : 0;
    }
    for (uint32_t* vote : votes) {
      if (vote != nullptr) {
        *vote = all;
      }
    }
  });
  return mine;
}

}  // namespace detail

inline uint32_t ballot(bool predicate, uint32_t lanes = kAllLanes, emulator::Site site = emulator::Site::here()) {
  return detail::join_bits("ballot", predicate ? 1U << lane_index() : 0, lanes, site);
}

inline uint32_t warp_or(uint32_t bits, emulator::Site site = emulator::Site::here()) {
  return detail::join_bits("reduction", bits, kAllLanes, site);
}

inline void sync_warp(uint32_t lanes = kAllLanes, emulator::Site site = emulator::Site::here()) {
  int nothing = 0;
  emulator::meet("warp barrier", lanes, site, nothing, [](const auto& /*lanes*/) {});
}

#endif

/// The greatest `value` of the warp's lanes.
PLUGSMITH_DEVICE int32_t warp_max(int32_t value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kAllLanes, value);
#else
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const int32_t other = shuffle_xor(value, distance);
    value = other > value ? other : value;
  }
  return value;
#endif
}

/// The warp's index in a block of one axis. It comes by a shuffle, so that the compiler knows that the lanes agree.
PLUGSMITH_DEVICE int uniform_warp_index() { return shuffle(static_cast<int>(threadIdx.x / kWarpSize), 0); }

}  // namespace plugsmith

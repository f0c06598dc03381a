// One call of deformable attention, as the kernel sees it.
#pragma once

#include <cstdint>

#include "plugsmith/device/untyped.h"
#include "plugsmith/status.h"
#include "plugsmith/stream.h"

namespace plugsmith::deform_attention {

/// What a point's two coordinates mean.
enum class Locations : int32_t {
  kUnit,     ///< The level spans [0, 1].
  kGrid,     ///< A location spans [-1, 1], as for GridSample.
  kOffsets,  ///< A location is in texels from one of the query's reference points, which span [0, 1].
};

/// The most points of one head, in all levels. Each has an entry in shared memory.
constexpr int kMostPoints = 1024;
constexpr int kMostUnevenLevels = 16;    ///< The most levels, if they differ in their numbers of points
constexpr int kLargestExtent = 1 << 24;  ///< Beyond it, float cannot tell neighbouring texels apart.

/// A texel is one position of one level. An item is one head of one query.
struct Problem {
  Locations kind = Locations::kUnit;
  bool softmax = false;
  int32_t batch = 0;
  int32_t texels = 0;  ///< The texels of all levels
  int32_t heads = 0;
  int32_t channels = 0;  ///< The channels of one head
  int32_t queries = 0;
  int32_t levels = 0;
  int32_t points = 0;      ///< The points of one item, in all levels
  int32_t references = 1;  ///< The reference points of one query

  bool is_uneven = false;
  int32_t level_points[kMostUnevenLevels] = {};  ///< Each level's points, if they are uneven

  const void* value = nullptr;
  Untyped shapes;
  Untyped starts;     ///< Each level's first texel. Without it, each level follows the one before.
  Untyped reference;  ///< The reference points. These and the next two have the value's type, or float32.
  Untyped locations;
  Untyped weights;
  void* output = nullptr;
};

/// Queues the kernel. It is defined in dispatch.cuh, and compiled for one type per source file to build in parallel.
template <class T>
Status run(const Problem& problem, Stream stream);

}  // namespace plugsmith::deform_attention

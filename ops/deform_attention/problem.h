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
  kGrid,     ///< It spans [-1, 1], as for GridSample.
  kOffsets,  ///< Texels from one of the query's reference points, which span [0, 1]
};

constexpr int kMostPoints = 1024;        ///< Of one head, in all levels. Each has an entry in shared memory.
constexpr int kMostUnevenLevels = 16;    ///< If they differ in their numbers of points
constexpr int kLargestExtent = 1 << 24;  ///< Beyond it, float cannot tell neighbouring texels apart.

/// A texel is one position of one level. An item is one head of one query.
struct Problem {
  Locations kind = Locations::kUnit;
  bool softmax = false;
  int32_t batch = 0;
  int32_t texels = 0;  ///< Of all levels
  int32_t heads = 0;
  int32_t channels = 0;  ///< Of one head
  int32_t queries = 0;
  int32_t levels = 0;
  int32_t points = 0;      ///< Of one item, in all levels
  int32_t references = 1;  ///< Of one query

  bool is_uneven = false;
  int32_t level_points[kMostUnevenLevels] = {};  ///< If it is uneven

  const void* value = nullptr;
  Untyped shapes;
  Untyped starts;     ///< Without it, each level follows the one before.
  Untyped reference;  ///< It and the next two have the value's type, or float32.
  Untyped locations;
  Untyped weights;
  void* output = nullptr;
};

/// It is defined in dispatch.cuh, and compiled for one type per source file to build in parallel.
template <class T>
Status run(const Problem& problem, Stream stream);

}  // namespace plugsmith::deform_attention

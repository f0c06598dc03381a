// The calls of this folder's plugins, as the kernels see them. A cloud is [count, 3].
#pragma once

#include <cstdint>

#include "plugsmith/device/untyped.h"
#include "plugsmith/operator.h"

namespace plugsmith::points {

struct Clouds {
  Untyped coordinates;
  int64_t batch = 0;
  int32_t count = 0;
};

struct Point {
  float x;
  float y;
  float z;
};

constexpr float kLargestSquareAtOrigin = 1e-3F;

struct Sampling {
  Clouds clouds;
  int32_t samples = 0;
  bool skips_origin = false;
  float largest_square = 0;
  const int32_t* first = nullptr;  ///< [batch], or null for point 0
  Point* sorted = nullptr;         ///< This and the next two are scratch, for each point.
  int32_t* origins = nullptr;
  float* distances = nullptr;
  int32_t* indices = nullptr;  ///< [batch, samples]
};

struct Query {
  Clouds clouds;
  Clouds centres;
  float least_square = 0;
  float radius_square = 0;
  int32_t samples = 0;
  int32_t* indices = nullptr;  ///< [batch, centres, samples]
  int32_t* counts = nullptr;   ///< [batch, centres], or null
};

Status sample_furthest(const Sampling& problem, Stream stream);
Status query_balls(const Query& problem, Stream stream);

}  // namespace plugsmith::points

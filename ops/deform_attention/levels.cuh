// The levels of the value, whose sizes are on the device: where they lie, and how to sample them.
#pragma once

#include "deform_attention/problem.h"
#include "plugsmith/device.h"

namespace plugsmith::deform_attention {

/// What a point needs to know of its level.
struct alignas(16) Level {
  uint32_t height;
  uint32_t width;
  uint32_t start;
  uint32_t reference;  ///< Which of the query's reference points a point starts from
};

/// The level's texels, or 0 if an extent is out of range.
PLUGSMITH_DEVICE int64_t area_of(int64_t height, int64_t width) {
  return lesser(height, width) > 0 && greater(height, width) <= kLargestExtent ? height * width : 0;
}

/// A level that does not lie inside the value becomes an empty one.
PLUGSMITH_DEVICE Level read_level(const Problem& problem, int level) {
  int64_t height = 0;
  int64_t width = 0;
  int64_t start = problem.starts.data != nullptr ? problem.starts.integer(level) : 0;
  PLUGSMITH_NO_UNROLL
  for (int index = problem.starts.data != nullptr ? level : 0; index <= level; ++index) {
    start += area_of(height, width);
    height = problem.shapes.integer(2 * index);
    width = problem.shapes.integer(2 * index + 1);
  }
  const int64_t area = area_of(height, width);
  if (area == 0 || start < 0 || start > problem.texels - area) {
    return {};
  }
  return {static_cast<uint32_t>(height), static_cast<uint32_t>(width), static_cast<uint32_t>(start), 0};
}

/// The entries of a block's table are each point's level, and then the levels themselves.
PLUGSMITH_DEVICE Level level_of_entry(const Problem& problem, int point) {
  int level = 0;
  if (point >= problem.points) {
    level = point - problem.points;
  } else if (problem.is_uneven) {
    PLUGSMITH_UNROLL  // A parameter's array stays out of local memory only if its indices are constants.
    for (int index = 0; index < kMostUnevenLevels; ++index) {
      if (level == index && point >= problem.level_points[index]) {
        point -= problem.level_points[index];
        ++level;
      }
    }
  } else {
    const int each = problem.points / problem.levels;
    level = point / each;
    point -= level * each;
  }
  Level found = read_level(problem, level);
  found.reference = point % problem.references;
  return found;
}

/// The four texels around a point. One that is outside its level has a negative index and no weight.
struct Taps {
  Vector<int32_t, 4> indices;
  Vector<float, 4> weights;
};

/// The two texels around a position along one axis. One that is outside has no weight.
struct Span {
  uint32_t first;
  bool inside[2];
  float weights[2];

  PLUGSMITH_DEVICE Span(float position, uint32_t extent, float weight) {
    position = fminf(fmaxf(position, -2), kLargestExtent);  // This also takes NaN outside.
    const float before = floorf(position);
    first = static_cast<uint32_t>(static_cast<int32_t>(before));
    inside[0] = first < extent;
    inside[1] = first + 1 < extent;
    weights[0] = inside[0] ? (before + 1 - position) * weight : 0;
    weights[1] = inside[1] ? (position - before) * weight : 0;
  }
};

PLUGSMITH_DEVICE Vector<float, 4> weights_of(const Span& down, const Span& across) {
  return {{down.weights[0] * across.weights[0], down.weights[0] * across.weights[1],
           down.weights[1] * across.weights[0], down.weights[1] * across.weights[1]}};
}

/// The taps around (x, y), which is in texels.
PLUGSMITH_DEVICE Taps taps_at(const Level& level, float x, float y, float weight) {
  const Span across(x, level.width, 1);
  const Span down(y, level.height, weight);
  const uint32_t corner = level.start + down.first * level.width + across.first;
  Taps taps{{}, weights_of(down, across)};
  PLUGSMITH_UNROLL
  for (int tap = 0; tap < 4; ++tap) {
    const uint32_t index = corner + tap / 2 * level.width + tap % 2;
    taps.indices[tap] = down.inside[tap / 2] && across.inside[tap % 2] ? static_cast<int32_t>(index) : -1;
  }
  return taps;
}

}  // namespace plugsmith::deform_attention

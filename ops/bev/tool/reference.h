// Pooling and scattering by their definitions, in double precision. The tool and the kernel tests both use them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "bev/problem.h"

namespace plugsmith::bev {

using Integers = std::vector<int64_t>;
using Reals = std::vector<double>;

/// The cell of each (y, x, z, batch) in a grid of (batch, z, y, x), or -1 outside it.
inline Integers cells_of(const Integers& places, const Integers& grid) {
  Integers cells;
  for (size_t at = 0; at < places.size(); at += 4) {
    const int64_t y = places[at];
    const int64_t x = places[at + 1];
    const int64_t z = places[at + 2];
    const int64_t batch = places[at + 3];
    const bool is_inside =
        is_below(batch, grid[0]) && is_below(z, grid[1]) && is_below(y, grid[2]) && is_below(x, grid[3]);
    cells.push_back(is_inside ? ((batch * grid[1] + z) * grid[2] + y) * grid[3] + x : -1);
  }
  return cells;
}

struct Points {
  Integers depth_ranks;
  Integers feature_ranks;
  Integers cells;
  Integers starts;
  Integers lengths;
};

/// Points whose weight is depth[0] and whose rows are in order.
inline Points unranked(const Integers& cells, const Integers& starts, const Integers& lengths) {
  Points points{Integers(cells.size()), {}, cells, starts, lengths};
  for (size_t point = 0; point < cells.size(); ++point) {
    points.feature_ranks.push_back(static_cast<int64_t>(point));
  }
  return points;
}

inline Reals reference_pool(const Reals& depth, const Reals& features, const Points& points, int64_t cells,
                            int64_t channels) {
  const auto count = [](const auto& list) { return static_cast<int64_t>(list.size()); };
  Reals output(cells * channels);
  for (size_t interval = 0; channels > 0 && interval < points.starts.size(); ++interval) {
    const int64_t start = points.starts[interval];
    const int64_t length = points.lengths[interval];
    if (!is_below(start, count(points.cells)) || length <= 0 || length > count(points.cells) - start ||
        !is_below(points.cells[start], cells)) {
      continue;
    }
    double* sums = &output[points.cells[start] * channels];
    std::fill_n(sums, channels, 0.0);
    for (int64_t point = start; point < start + length; ++point) {
      const int64_t row = points.feature_ranks[point];
      if (is_below(points.depth_ranks[point], count(depth)) && is_below(row, count(features) / channels)) {
        for (int64_t channel = 0; channel < channels; ++channel) {
          sums[channel] += depth[points.depth_ranks[point]] * features[row * channels + channel];
        }
      }
    }
  }
  return output;
}

/// `extents` are the output's.
inline Reals reference_scatter(const Reals& features, const Integers& places, const Integers& counts,
                               const Integers& extents) {
  const int64_t channels = extents[1];
  const int64_t height = extents[2];
  const int64_t width = extents[3];
  Reals output(extents[0] * channels * height * width);
  for (int64_t row = 0, rows = static_cast<int64_t>(places.size()) / 4; row < rows; ++row) {
    const int64_t pillars = rows / extents[0];
    const int64_t y = places[4 * row + 2];
    const int64_t x = places[4 * row + 3];
    if (row % pillars < counts[row / pillars] && is_below(y, height) && is_below(x, width)) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        output[((row / pillars * channels + channel) * height + y) * width + x] = features[row * channels + channel];
      }
    }
  }
  return output;
}

}  // namespace plugsmith::bev

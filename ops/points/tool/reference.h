// Sampling and grouping by their definitions. Distances are rounded as in float32, since they only decide choices.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "points/op.h"

namespace plugsmith::points {

inline float reference_square(const double* a, const double* b) {
  const auto rounded = [](double value) { return static_cast<double>(static_cast<float>(value)); };
  double square = 0;
  for (int axis = 0; axis < 3; ++axis) {
    square = rounded(square + rounded(rounded(a[axis] - b[axis]) * rounded(a[axis] - b[axis])));
  }
  return static_cast<float>(square);
}

inline std::vector<int64_t> reference_samples(const FurthestPoints& op, int64_t batch, int64_t count, int64_t samples,
                                              const std::vector<double>& points,
                                              const std::vector<int64_t>& firsts = {}) {
  constexpr std::array<double, 3> kOrigin = {};
  std::vector<int64_t> indices;
  for (int64_t cloud = 0; cloud < batch; ++cloud) {
    const auto at = [&](int64_t index) { return &points[(cloud * count + index) * 3]; };
    std::vector<float> distances(count, op.largest_square);
    int64_t last = op.has_first ? std::max<int64_t>(std::min(firsts[cloud], count - 1), 0) : 0;
    for (int64_t sample = 0; sample < samples; ++sample) {
      indices.push_back(last);
      for (int64_t index = 0; index < count; ++index) {
        const bool is_skipped =
            op.skips_origin && reference_square(at(index), kOrigin.data()) <= kLargestSquareAtOrigin;
        distances[index] = is_skipped ? -1 : std::fmin(distances[index], reference_square(at(index), at(last)));
      }
      last = std::max_element(distances.begin(), distances.end()) - distances.begin();
    }
  }
  return indices;
}

/// The counts and the indices.
inline std::array<std::vector<int64_t>, 2> reference_balls(const BallQuery& op, int64_t batch,
                                                           const std::vector<double>& points,
                                                           const std::vector<double>& centres) {
  std::array<std::vector<int64_t>, 2> outputs;
  const auto balls = static_cast<int64_t>(centres.size() / 3);
  for (int64_t ball = 0; ball < balls; ++ball) {
    const auto count = static_cast<int64_t>(points.size() / 3 / batch);
    std::vector<int64_t> hits;
    for (int64_t index = 0; index < count; ++index) {
      const float square = reference_square(&points[(ball / (balls / batch) * count + index) * 3], &centres[ball * 3]);
      if (square == 0 || (square >= op.least_radius * op.least_radius && square < op.radius * op.radius)) {
        hits.push_back(index);
      }
    }
    outputs[0].push_back(std::min<int64_t>(static_cast<int64_t>(hits.size()), op.samples));
    hits.resize(op.samples, hits.empty() ? 0 : int64_t{hits[0]});
    outputs[1].insert(outputs[1].end(), hits.begin(), hits.end());
  }
  return outputs;
}

}  // namespace plugsmith::points

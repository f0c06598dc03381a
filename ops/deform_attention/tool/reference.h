// Deformable attention by the plainest method, in double precision.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "deform_attention/problem.h"

namespace plugsmith::deform_attention {

/// `starts` and `reference` are empty if the problem has none.
struct Values {
  std::vector<double> value, shapes, starts, reference, locations, weights;
};

struct Plane {
  double height;
  double width;
  double start;

  bool has_extents() const { return std::min(height, width) >= 1 && std::max(height, width) <= kLargestExtent; }
  bool lies_within(double texels) const { return has_extents() && start >= 0 && start + height * width <= texels; }
};

inline std::vector<Plane> planes_of(const std::vector<double>& shapes, const std::vector<double>& starts) {
  std::vector<Plane> planes;
  double next = 0;
  for (size_t level = 0; level < shapes.size() / 2; ++level) {
    const Plane plane{shapes[2 * level], shapes[2 * level + 1], starts.empty() ? next : starts[level]};
    planes.push_back(plane);
    next += plane.has_extents() ? plane.height * plane.width : 0;
  }
  return planes;
}

inline std::vector<double> weights_of(const Problem& problem, const Values& values, int64_t item) {
  std::vector<double> weights(values.weights.begin() + item * problem.points,
                              values.weights.begin() + (item + 1) * problem.points);
  if (problem.softmax && !weights.empty()) {
    const double peak = *std::max_element(weights.begin(), weights.end());
    double total = 0;
    for (double& weight : weights) {
      weight = std::exp(weight - peak);
      total += weight;
    }
    std::for_each(weights.begin(), weights.end(), [&](double& weight) { weight /= total; });
  }
  return weights;
}

/// Adds the item's channels at (x, y), in texels, to `sums`.
inline void add_sample(const Problem& problem, const Values& values, int64_t item, const Plane& plane, double x,
                       double y, double weight, double* sums) {
  const int64_t image = item / problem.heads / problem.queries;
  for (const double row : {std::floor(y), std::floor(y) + 1}) {
    for (const double column : {std::floor(x), std::floor(x) + 1}) {
      if (row >= 0 && row < plane.height && column >= 0 && column < plane.width) {
        const int64_t texel = image * problem.texels + static_cast<int64_t>(plane.start + row * plane.width + column);
        const double* channels = &values.value[(texel * problem.heads + item % problem.heads) * problem.channels];
        const double share = weight * (1 - std::abs(x - column)) * (1 - std::abs(y - row));
        std::transform(channels, channels + problem.channels, sums, sums,
                       [&](double channel, double sum) { return sum + share * channel; });
      }
    }
  }
}

/// A level that does not lie within the value adds nothing.
inline std::vector<double> reference_attention(const Problem& problem, const Values& values) {
  const int64_t items = int64_t{problem.batch} * problem.queries * problem.heads;
  const std::vector<Plane> planes = planes_of(values.shapes, values.starts);
  std::vector<double> output(items * problem.channels);
  for (int64_t item = 0; item < items && problem.channels > 0; ++item) {
    const std::vector<double> weights = weights_of(problem, values, item);
    int64_t point = 0;
    for (int level = 0; level < problem.levels; ++level) {
      const Plane& plane = planes[level];
      const int count = problem.is_uneven ? problem.level_points[level] : problem.points / problem.levels;
      for (int own = 0; own < count; ++own, ++point) {
        const auto position = [&](int axis, double extent) {
          const double given = values.locations[(item * problem.points + point) * 2 + axis];
          const int64_t reference = item / problem.heads * problem.references + own % problem.references;
          return problem.kind == Locations::kOffsets ? values.reference[reference * 2 + axis] * extent + given - 0.5
                 : problem.kind == Locations::kGrid  ? (given + 1) / 2 * extent - 0.5
                                                     : given * extent - 0.5;
        };
        if (plane.lies_within(problem.texels)) {
          add_sample(problem, values, item, plane, position(0, plane.width), position(1, plane.height), weights[point],
                     &output[item * problem.channels]);
        }
      }
    }
  }
  return output;
}

}  // namespace plugsmith::deform_attention

// Both operators, naively and in double precision. The tool and the kernel tests share them.
#pragma once

#include <cmath>
#include <numeric>
#include <vector>

#include "base/parallel.h"
#include "deform_conv/problem.h"

namespace plugsmith::deform_conv {

using Values = std::vector<double>;

/// Calls `add(texel, weight)` for each corner that is in the input. A position that is NaN has none.
template <class Add>
void for_each_corner(const Problem& problem, double y, double x, const Add& add) {
  for (const double row : {std::floor(y), std::floor(y) + 1}) {
    for (const double column : {std::floor(x), std::floor(x) + 1}) {
      if (row >= 0 && row < problem.y.texels && column >= 0 && column < problem.x.texels) {
        add(static_cast<int64_t>(row * problem.x.texels + column),
            (1 - std::abs(y - row)) * (1 - std::abs(x - column)));
      }
    }
  }
}

/// The offsets and the mask, of a tensor that has both.
inline std::pair<Values, Values> separate_mask(const Convolution& problem, const Values& joined) {
  const int64_t third = problem.pixels() * problem.offset_groups * problem.y.taps * problem.x.taps;
  std::pair<Values, Values> parts;
  for (int64_t index = 0; index < static_cast<int64_t>(joined.size()); ++index) {
    if (index / third % 3 < 2) {
      parts.first.push_back(joined[index]);
    } else {
      parts.second.push_back(1 / (1 + std::exp(-joined[index])));
    }
  }
  return parts;
}

/// An empty bias or mask is none.
inline Values reference_convolution(const Convolution& problem, const Values& input, const Values& weights,
                                    const Values& offsets, const Values& bias, const Values& mask) {
  const int64_t pixels = problem.pixels();
  const int64_t texels = int64_t{problem.y.texels} * problem.x.texels;
  const int64_t taps = int64_t{problem.y.taps} * problem.x.taps;
  const int64_t depth = problem.channels / problem.groups * taps;
  Values output(problem.batch * pixels * problem.outputs);
  for_each_in_parallel(problem.batch * pixels, [&](int64_t place) {
    const int64_t image = place / pixels;
    const int64_t pixel = place % pixels;
    const int64_t top = pixel / problem.x.pixels * problem.y.stride - problem.y.pad;
    const int64_t left = pixel % problem.x.pixels * problem.x.stride - problem.x.pad;
    Values samples(problem.channels * taps);
    for (int64_t index = 0; index < problem.channels * taps; ++index) {
      const int64_t channel = index / taps;
      const int64_t tap = index % taps;
      const int64_t site =
          (image * problem.offset_groups + channel * problem.offset_groups / problem.channels) * taps + tap;
      const int64_t row = top + tap / problem.x.taps * problem.y.dilation;
      const int64_t column = left + tap % problem.x.taps * problem.x.dilation;
      for_each_corner(problem, static_cast<double>(row) + offsets[2 * site * pixels + pixel],
                      static_cast<double>(column) + offsets[(2 * site + 1) * pixels + pixel],
                      [&](int64_t texel, double weight) {
                        samples[index] += weight * input[(image * problem.channels + channel) * texels + texel];
                      });
      samples[index] *= mask.empty() ? 1 : mask[site * pixels + pixel];
    }
    for (int64_t channel = 0; channel < problem.outputs; ++channel) {
      const int64_t group = channel * problem.groups / problem.outputs;
      const double* filter = weights.data() + channel * depth;
      const double sum = std::transform_reduce(filter, filter + depth, samples.data() + group * depth,
                                               bias.empty() ? 0 : bias[channel]);
      output[(image * problem.outputs + channel) * pixels + pixel] = sum < 0 ? problem.negative_slope * sum : sum;
    }
  });
  return output;
}

/// Each tap's distance from the window's centre, as (x, y), in DCNv3's order.
inline std::vector<int64_t> tap_distances(const Aggregation& problem) {
  std::vector<int64_t> distances;
  for (int64_t column = 0; column < problem.x.taps; ++column) {
    for (int64_t row = 0; row < problem.y.taps; ++row) {
      if (!problem.remove_center || column != problem.x.taps / 2 || row != problem.y.taps / 2) {
        distances.push_back(column * problem.x.dilation - int64_t{problem.x.taps - 1} * problem.x.dilation / 2);
        distances.push_back(row * problem.y.dilation - int64_t{problem.y.taps - 1} * problem.y.dilation / 2);
      }
    }
  }
  return distances;
}

inline int64_t centre_of(const Axis& axis, int64_t pixel) {
  return pixel * axis.stride - axis.pad + int64_t{axis.taps - 1} * axis.dilation / 2;
}

inline Values reference_aggregation(const Aggregation& problem, const Values& input, const Values& offsets,
                                    const Values& mask) {
  const std::vector<int64_t> distances = tap_distances(problem);
  const auto taps = static_cast<int64_t>(distances.size() / 2);
  const int64_t texels = int64_t{problem.y.texels} * problem.x.texels;
  Values output(problem.batch * problem.pixels() * problem.channels);
  for (int64_t index = 0; index < static_cast<int64_t>(output.size()); ++index) {
    const int64_t channel = index % problem.channels;
    const int64_t place = index / problem.channels;
    const int64_t image = place / problem.pixels();
    const int64_t centre[] = {centre_of(problem.x, place % problem.x.pixels),
                              centre_of(problem.y, place % problem.pixels() / problem.x.pixels)};
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t site =
          (place * problem.offset_groups + channel * problem.offset_groups / problem.channels) * taps + tap;
      const auto position = [&](int axis) {
        return static_cast<double>(centre[axis]) +
               (static_cast<double>(distances[2 * tap + axis]) + offsets[2 * site + axis]) * problem.offset_scale;
      };
      for_each_corner(problem, position(1), position(0), [&](int64_t texel, double weight) {
        output[index] += mask[site] * weight * input[(image * texels + texel) * problem.channels + channel];
      });
    }
  }
  return output;
}

}  // namespace plugsmith::deform_conv

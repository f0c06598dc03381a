// The two correlations by their definitions, in double precision.
#pragma once

#include <cmath>
#include <vector>

#include "correlation/op.h"

namespace plugsmith::correlation {

using Reals = std::vector<double>;

/// The extents are those of the features.
inline Reals reference_volume(const GroupVolume& op, const std::vector<int64_t>& extents, const Reals& left,
                              const Reals& right) {
  const int64_t channels = extents[1] / op.groups;
  const int64_t plane = extents[2] * extents[3];
  Reals volume(extents[0] * op.groups * op.disparities * plane);
  for (int64_t entry = 0; entry < static_cast<int64_t>(volume.size()); ++entry) {
    const int64_t disparity = entry / plane % op.disparities;
    double dot = 0;
    double left_squares = 0;
    double right_squares = 0;
    for (int64_t channel = 0; channel < channels && entry % extents[3] >= disparity; ++channel) {
      const int64_t at = (entry / plane / op.disparities * channels + channel) * plane + entry % plane;
      dot += left[at] * right[at - disparity];
      left_squares += left[at] * left[at];
      right_squares += right[at - disparity] * right[at - disparity];
    }
    dot /= op.averages ? static_cast<double>(std::max<int64_t>(channels, 1)) : 1;
    volume[entry] = op.normalizes ? dot / (std::sqrt(left_squares * right_squares) + 1e-5) : dot;
  }
  return volume;
}

/// One level of one image.
struct Level {
  const double* texels;
  int64_t height;
  int64_t width;
  int64_t channels;

  /// The dot product of a pixel's channels with a bilinear sample, which has zeros outside.
  double correlate(const double* pixel, double x, double y) const {
    double dot = 0;
    for (const double row : {std::floor(y), std::floor(y) + 1}) {
      for (const double column : {std::floor(x), std::floor(x) + 1}) {
        const bool exists =
            row >= 0 && row < static_cast<double>(height) && column >= 0 && column < static_cast<double>(width);
        for (int64_t channel = 0; exists && channel < channels; ++channel) {
          const int64_t texel = static_cast<int64_t>(row) * width + static_cast<int64_t>(column);
          dot += (1 - std::abs(y - row)) * (1 - std::abs(x - column)) * pixel[channel] *
                 texels[texel * channels + channel];
        }
      }
    }
    return dot;
  }
};

/// The extents are those of the first map.
inline Reals reference_correlation(const LocalCorrelation& op, const std::vector<int64_t>& extents, const Reals& first,
                                   const Reals& second, const Reals& centres) {
  const int64_t plane = extents[1] * extents[2];
  const int count = 2 * op.radius + 1;
  const double* texels = second.data();
  Reals output;
  for (int64_t image = 0; image < extents[0]; ++image) {
    for (int index = 0; index < op.levels; ++index) {
      const Level level{texels, extents[1] >> index, extents[2] >> index, extents[3]};
      texels += level.height * level.width * level.channels;
      for (int sample = 0; sample < count * count; ++sample) {
        const int across = ((op.has_x_innermost ? sample % count : sample / count) - op.radius) * op.dilation;
        const int down = ((op.has_x_innermost ? sample / count : sample % count) - op.radius) * op.dilation;
        for (int64_t place = 0; place < plane; ++place) {
          output.push_back(level.correlate(first.data() + (image * plane + place) * level.channels,
                                           std::ldexp(centres[2 * image * plane + place], -index) + across,
                                           std::ldexp(centres[(2 * image + 1) * plane + place], -index) + down));
        }
      }
    }
  }
  return output;
}

/// Those of all levels of one image.
inline int64_t count_texels(const LocalCorrelation& op, int64_t height, int64_t width) {
  return LocalProblem{1, static_cast<int32_t>(height), static_cast<int32_t>(width)}.texels_before(op.levels);
}

}  // namespace plugsmith::correlation

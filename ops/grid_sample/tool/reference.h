// Grid sampling by the plainest method, in double precision. It shares no code with the kernels.
// Only the step from a coordinate to a position is in float, as in ONNX, since that decides ties.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "grid_sample/problem.h"

namespace plugsmith::grid_sample {

/// The texels along one axis that make up a sample, with their weights. Those in the zero padding are left out.
using ReferenceTaps = std::vector<std::pair<int64_t, double>>;

inline double reference_weight(Mode mode, double distance) {
  constexpr double kA = -0.75;
  if (mode != Mode::kCubic) {
    return mode == Mode::kLinear ? 1 - distance : 1;
  }
  return distance <= 1 ? ((kA + 2) * distance - (kA + 3)) * distance * distance + 1
                       : ((distance - 5) * distance + 8) * distance * kA - 4 * kA;
}

inline double reference_reflect(double position, int64_t size, bool align_corners) {
  const double low = align_corners ? 0 : -0.5;
  const auto span = static_cast<double>(align_corners ? size - 1 : size);
  if (span == 0 || !std::isfinite(position)) {
    return low;
  }
  const double phase = std::fmod(std::abs(position - low), 2 * span);
  return low + (phase <= span ? phase : 2 * span - phase);
}

inline ReferenceTaps reference_taps(double position, int64_t size, const Options& options) {
  const auto last = static_cast<double>(size - 1);
  position = options.mode == Mode::kNearest ? std::nearbyint(position) : position;
  if (options.padding == Padding::kReflection) {
    position = reference_reflect(position, size, options.align_corners);
  }
  position = std::isnan(position) ? -8 : std::clamp(position, -8.0, last + 8);

  ReferenceTaps taps;
  const int before = options.mode == Mode::kCubic ? 1 : 0;
  const int after = options.mode == Mode::kNearest ? 0 : before + 1;
  for (int step = -before; step <= after; ++step) {
    double texel = std::floor(position) + step;
    const double weight = reference_weight(options.mode, std::abs(position - texel));
    if (options.padding == Padding::kReflection) {
      texel = reference_reflect(texel, size, options.align_corners);
    }
    if (options.padding != Padding::kZeros || (texel >= 0 && texel <= last)) {
      taps.emplace_back(static_cast<int64_t>(std::clamp(texel, 0.0, last)), weight);
    }
  }
  return taps;
}

/// `stride` is the distance between neighbouring texels of one channel.
inline double reference_sum(const Problem& problem, const ReferenceTaps (&taps)[3], const double* plane,
                            int64_t stride) {
  double sum = 0;
  for (const auto& [z, z_weight] : taps[2]) {
    for (const auto& [y, y_weight] : taps[1]) {
      for (const auto& [x, x_weight] : taps[0]) {
        sum += z_weight * y_weight * x_weight *
               plane[((z * problem.input_extents[1] + y) * problem.input_extents[0] + x) * stride];
      }
    }
  }
  return sum;
}

inline double reference_position(double coordinate, int64_t size, const Problem& problem) {
  const Options& options = problem.options;
  const float shifted = static_cast<float>(coordinate) / options.grid_range + 1;
  const volatile float scaled = shifted / 2 * static_cast<float>(options.align_corners ? size - 1 : size);
  const double position = options.align_corners ? scaled : scaled - 0.5F;
  const double inside = std::clamp(position, 0.0, static_cast<double>(size - 1));
  const bool snaps = problem.rank == 3 && options.mode == Mode::kCubic && options.padding == Padding::kBorder;
  return snaps && std::abs(position - inside) > (options.align_corners ? 0 : 0.5) ? inside : position;
}

inline std::vector<double> reference_grid_sample(const Problem& problem, const std::vector<double>& input,
                                                 const std::vector<double>& grid) {
  const int64_t pixels = problem.pixels();
  const bool channel_last = problem.options.grid_layout == GridLayout::kChannelLast;
  std::vector<double> output(problem.batch * problem.channels * pixels);
  for (int64_t flat = 0; flat < problem.batch * pixels; ++flat) {
    const int64_t image = flat / pixels;
    const int64_t pixel = flat % pixels;
    ReferenceTaps taps[3] = {{}, {}, {{0, 1}}};
    for (int axis = 0; axis < problem.rank; ++axis) {
      const double coordinate =
          grid[channel_last ? flat * problem.rank + axis : (image * problem.rank + axis) * pixels + pixel];
      const int64_t size = problem.input_extents[axis];
      taps[axis] = reference_taps(reference_position(coordinate, size, problem), size, problem.options);
    }
    for (int64_t plane = image * problem.channels; plane < (image + 1) * problem.channels; ++plane) {
      output[plane * pixels + pixel] = reference_sum(problem, taps, input.data() + plane * problem.texels(), 1);
    }
  }
  return output;
}

inline std::vector<double> reference_warp(const Problem& problem, const std::vector<double>& image,
                                          const std::vector<double>& flow) {
  const Options options{Mode::kLinear, Padding::kBorder};
  const int64_t width = problem.input_extents[0];
  const int64_t height = problem.input_extents[1];
  std::vector<double> output(image.size());
  for (int64_t flat = 0; flat < problem.batch * height * width; ++flat) {
    const int64_t row = flat / width % height;
    const float y = static_cast<float>(row) - static_cast<float>(flow[2 * flat]);
    const float x = static_cast<float>(flat % width) - static_cast<float>(flow[2 * flat + 1]);
    const ReferenceTaps taps[3] = {reference_taps(x, width, options), reference_taps(y, height, options), {{0, 1}}};
    const double* first = image.data() + (flat - flat % (height * width)) * problem.channels;
    for (int64_t channel = 0; channel < problem.channels; ++channel) {
      output[flat * problem.channels + channel] = reference_sum(problem, taps, first + channel, problem.channels);
    }
  }
  return output;
}

}  // namespace plugsmith::grid_sample

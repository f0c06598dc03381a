// RoIAlign by its definition. Places are found in float, as every vendor finds them, and values in double.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "roi_align/op.h"

namespace plugsmith::roi_align {

struct Features {
  std::array<int64_t, 4> extents;
  std::vector<double> values;
};

namespace reference {

/// A product that no compiler fuses into a sum.
inline float times(float a, float b) {
  const volatile float product = a * b;
  return product;
}

inline double sample(const double* plane, int64_t height, int64_t width, double y, double x, bool greatest_corner) {
  if (!(y >= -1 && y <= height && x >= -1 && x <= width)) {
    return 0;
  }
  y = std::clamp<double>(y, 0, height - 1);
  x = std::clamp<double>(x, 0, width - 1);
  double result = greatest_corner ? -INFINITY : 0;
  for (const double row : {std::floor(y), std::floor(y) + 1}) {
    for (const double column : {std::floor(x), std::floor(x) + 1}) {
      const double weight = (1 - std::abs(y - row)) * (1 - std::abs(x - column));
      const double term =
          weight == 0 ? 0 : weight * plane[static_cast<int64_t>(row) * width + static_cast<int64_t>(column)];
      result = greatest_corner ? std::max(result, term) : result + term;
    }
  }
  return result;
}

/// On one axis, the places of each bin's samples. Those of a rotated box count from `origin`, its centre.
struct Grid {
  float origin;
  std::vector<std::vector<float>> bins;

  Grid(const Options& options, float a, float b, float scale, int count) : bins(count) {
    const bool rotated = options.boxes == Boxes::kImageAndRotated;
    if (options.box_scale > 0) {
      const float centre = (a + b) / 2;
      const auto half = static_cast<float>(double{b - a + 1} * options.box_scale / 2 - 0.5);
      b = rotated ? b * options.box_scale : centre + half;
      a = rotated ? a : centre - half;
    }
    const auto to_texels = [&](float value) { return times(value, scale) - (options.aligned ? 0.5F : 0); };
    origin = to_texels(a);
    const std::array<float, 3> least = {-INFINITY, 0, 1};
    const float side =
        std::max(rotated ? times(b, scale) : to_texels(b) - origin, least.at(static_cast<int>(options.least_side)));
    const float size = side / count;
    const float samples =
        options.sampling_ratio > 0 ? options.sampling_ratio : std::min<float>(std::ceil(size), kMostSamples);
    for (int bin = 0; bin < count; ++bin) {
      for (int index = 0; index < samples; ++index) {
        bins[bin].push_back((rotated ? -side / 2 : origin) + times(bin, size) + times(index + 0.5F, size) / samples);
      }
    }
  }
};

/// Of one box in one channel.
inline double* pool(const Options& options, const Grid& y, const Grid& x, double angle, const Features& features,
                    const double* plane, double* output) {
  const bool rotated = options.boxes == Boxes::kImageAndRotated;
  const auto cosine = static_cast<float>(std::cos(angle));
  const auto sine = static_cast<float>(std::sin(angle));
  for (const std::vector<float>& rows : y.bins) {
    for (const std::vector<float>& columns : x.bins) {
      const size_t count = rows.size() * columns.size();
      double sum = 0;
      double greatest = count == 0 ? 0 : -INFINITY;
      for (size_t index = 0; index < count; ++index) {
        const float down = rows[index / columns.size()];
        const float across = columns[index % columns.size()];
        const double value = sample(plane, features.extents[2], features.extents[3],
                                    rotated ? times(down, cosine) - times(across, sine) + y.origin : down,
                                    rotated ? times(down, sine) + times(across, cosine) + x.origin : across,
                                    options.pooling == Pooling::kMaxCorner);
        sum += value / count;
        greatest = std::max(greatest, value);
      }
      *output++ = options.pooling == Pooling::kAverage ? sum : greatest;
    }
  }
  return output;
}

}  // namespace reference

/// `images` has each box's index in the batch, if the boxes do not.
inline std::vector<double> reference_roi_align(const RoiAlign& op, const std::vector<Features>& levels,
                                               const std::vector<double>& boxes, const std::vector<double>& images) {
  const Options& options = op.options;
  const bool rotated = options.boxes == Boxes::kImageAndRotated;
  const int64_t channels = levels[0].extents[1];
  const size_t columns = columns_of(options.boxes);
  const size_t size = channels * options.output_height * options.output_width;
  std::vector<double> output(boxes.size() / columns * size);
  for (size_t index = 0; index < boxes.size() / columns; ++index) {
    const double image = op.has_images() ? images[index] : std::trunc(boxes[index * columns]);
    const double* box = &boxes[index * columns + (op.has_images() ? 0 : 1)];
    const double area = rotated ? box[2] * box[3] : (box[2] - box[0]) * (box[3] - box[1]);
    const double octave = std::floor(std::log2(std::sqrt(area) / options.finest_scale + 1e-6));
    const auto level = static_cast<size_t>(octave > 0 ? std::min<double>(octave, op.levels() - 1) : 0);
    const Features& features = levels[level];
    if (!(image >= 0 && image < features.extents[0]) || features.values.empty()) {
      continue;
    }
    const reference::Grid y(options, box[1], box[3], op.spatial_scales[level], options.output_height);
    const reference::Grid x(options, box[0], box[2], op.spatial_scales[level], options.output_width);
    const double angle = !rotated ? 0 : options.clockwise ? -box[4] : box[4];
    double* next = &output[index * size];
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t plane =
          (static_cast<int64_t>(image) * channels + channel) * features.extents[2] * features.extents[3];
      next = reference::pool(options, y, x, angle, features, &features.values[plane], next);
    }
  }
  return output;
}

}  // namespace plugsmith::roi_align

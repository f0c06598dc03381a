// Non-maximum suppression by its definition, in double precision. Rotated boxes are clipped as polygons.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "nms/op.h"

namespace plugsmith::nms {

struct Scene {
  int64_t images;
  int64_t classes;
  int64_t count;
  std::vector<double> boxes;
  std::vector<double> scores;
  bool boxes_by_class = false;
  bool classes_last = false;

  const double* box(const Options& options, int64_t image, int64_t label, int64_t index) const {
    const int64_t variants = boxes_by_class ? classes : 1;
    return &boxes[((image * count + index) * variants + label % variants) * columns_of(options.boxes)];
  }
  double score(int64_t image, int64_t label, int64_t index) const {
    return scores[image * classes * count + (classes_last ? index * classes + label : label * count + index)];
  }
};

namespace reference {

using Point = std::array<double, 2>;
using Polygon = std::vector<Point>;

/// Positive if `point` is to the left of the way from `a` to `b`.
inline double side_of(const Point& a, const Point& b, const Point& point) {
  return (b[0] - a[0]) * (point[1] - a[1]) - (b[1] - a[1]) * (point[0] - a[0]);
}

inline Polygon outline_of(const double* box) {
  Polygon outline;
  for (const Point& sign : {Point{1, 1}, Point{-1, 1}, Point{-1, -1}, Point{1, -1}}) {
    const double x = sign[0] * std::abs(box[2]) / 2;
    const double y = sign[1] * std::abs(box[3]) / 2;
    outline.push_back(
        {box[0] + x * std::cos(box[4]) - y * std::sin(box[4]), box[1] + x * std::sin(box[4]) + y * std::cos(box[4])});
  }
  return outline;
}

/// By Sutherland and Hodgman's method.
inline double common_area(Polygon subject, const Polygon& window) {
  for (size_t edge = 0; edge < window.size(); ++edge) {
    Polygon inside;
    for (size_t index = 0; index < subject.size(); ++index) {
      const Point& from = subject[index];
      const Point& to = subject[(index + 1) % subject.size()];
      const double start = side_of(window[edge], window[(edge + 1) % window.size()], from);
      const double end = side_of(window[edge], window[(edge + 1) % window.size()], to);
      if (start >= 0) {
        inside.push_back(from);
      }
      if (const double part = start / (start - end); (start >= 0) != (end >= 0)) {
        inside.push_back({from[0] + part * (to[0] - from[0]), from[1] + part * (to[1] - from[1])});
      }
    }
    subject = inside;
  }
  double area = 0;
  for (size_t index = 2; index < subject.size(); ++index) {
    area += side_of(subject[0], subject[index - 1], subject[index]) / 2;
  }
  return area;
}

inline double rotated_iou(const Options& options, const double* a, const double* b) {
  if (a[2] * a[3] < 1e-14 || b[2] * b[3] < 1e-14) {
    return options.empty_overlaps ? 1 : 0;
  }
  if (2 * std::hypot(a[0] - b[0], a[1] - b[1]) > std::hypot(a[2], a[3]) + std::hypot(b[2], b[3])) {
    return 0;
  }
  const double common = common_area(outline_of(a), outline_of(b));
  return common / (a[2] * a[3] + b[2] * b[3] - common);
}

inline double upright_iou(const Options& options, const double* a, const double* b) {
  const auto edges = [&](const double* box, int axis) {
    const double first = box[axis];
    const double second = box[axis + 2];
    const bool is_turned = options.boxes == Boxes::kCorners && second < first;
    return options.boxes == Boxes::kCentres
               ? Point{first - second / 2, first + second / 2 + options.offset}
               : Point{is_turned ? second : first, (is_turned ? first : second) + options.offset};
  };
  double common = 1;
  Point areas = {1, 1};
  for (int axis = 0; axis < 2; ++axis) {
    const Point one = edges(a, axis);
    const Point other = edges(b, axis);
    common *= std::max(std::min(one[1], other[1]) - std::max(one[0], other[0]), 0.0);
    areas = {areas[0] * (one[1] - one[0]), areas[1] * (other[1] - other[0])};
  }
  return common > 0 ? common / (areas[0] + areas[1] - common) : 0;
}

/// ProbIoU, by way of the Bhattacharyya distance.
inline double gaussian_iou(const Options& /*options*/, const double* a, const double* b) {
  std::array<double, 3> mean = {};  // Of the covariances: xx, yy and xy
  for (const double* box : {a, b}) {
    for (const auto& [side, angle] : {std::pair(box[2], box[4]), std::pair(box[3], box[4] + std::acos(0.0))}) {
      mean[0] += std::pow(side * std::cos(angle), 2) / 24;
      mean[1] += std::pow(side * std::sin(angle), 2) / 24;
      mean[2] += side * side * std::cos(angle) * std::sin(angle) / 24;
    }
  }
  const double determinant = mean[0] * mean[1] - mean[2] * mean[2];
  const Point gap = {a[0] - b[0], a[1] - b[1]};
  const double mahalanobis =
      (mean[1] * gap[0] * gap[0] + mean[0] * gap[1] * gap[1] - 2 * mean[2] * gap[0] * gap[1]) / determinant;
  const double distance = mahalanobis / 8 + std::log(determinant * 144 / std::abs(a[2] * a[3] * b[2] * b[3])) / 2;
  return 1 - std::sqrt(std::max(-std::expm1(-distance), 0.0));
}

/// NaN is the best score.
inline bool is_better(double a, double b) { return a > b || (std::isnan(a) && !std::isnan(b)); }

inline std::vector<int64_t> kept_in(const Options& options, const Scene& scene, int64_t image, int64_t label) {
  std::vector<int64_t> order;
  for (int64_t index = 0; index < scene.count && label != options.background; ++index) {
    if (!options.has_score_threshold || scene.score(image, label, index) > options.score_threshold) {
      order.push_back(index);
    }
  }
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
    return is_better(scene.score(image, label, a), scene.score(image, label, b));
  });
  order.resize(std::min<size_t>(order.size(), options.top_k));
  const auto iou = columns_of(options.boxes) == 4     ? upright_iou
                   : options.boxes == Boxes::kRotated ? rotated_iou
                                                      : gaussian_iou;
  std::vector<int64_t> kept;
  for (const int64_t index : order) {
    const auto overlaps = [&](int64_t other) {
      return static_cast<float>(iou(options, scene.box(options, image, label, index),
                                    scene.box(options, image, label, other))) > std::fmax(options.iou_threshold, 0.0F);
    };
    if (static_cast<int64_t>(kept.size()) < options.most_per_class &&
        std::none_of(kept.begin(), kept.end(), overlaps)) {
      kept.push_back(index);
    }
  }
  return kept;
}

/// The class and the box of each of an image's best detections.
inline std::vector<std::array<int64_t, 2>> best_in(const Options& options, const Scene& scene, int64_t image,
                                                   size_t most) {
  std::vector<std::array<int64_t, 2>> kept;
  for (int64_t label = 0; label < scene.classes; ++label) {
    for (const int64_t box : kept_in(options, scene, image, label)) {
      kept.push_back({label, box});
    }
  }
  std::stable_sort(kept.begin(), kept.end(), [&](const auto& a, const auto& b) {
    return is_better(scene.score(image, a[0], a[1]), scene.score(image, b[0], b[1]));
  });
  kept.resize(std::min(kept.size(), most));
  return kept;
}

}  // namespace reference

/// The elements of Nms's first output.
inline std::vector<int64_t> reference_list(const Options& options, Listing listing, const Scene& scene) {
  std::vector<int64_t> rows;
  for (int64_t line = 0; line < scene.images * scene.classes; ++line) {
    for (const int64_t box : reference::kept_in(options, scene, line / scene.classes, line % scene.classes)) {
      if (listing != Listing::kIndices) {
        rows.insert(rows.end(), {line / scene.classes, line % scene.classes});
      }
      rows.push_back(box);
    }
  }
  if (listing == Listing::kPadded) {
    rows.resize(3 * scene.images * scene.classes * most_kept(options, scene.count).value(), -1);
  }
  return rows;
}

/// The elements of BatchedNms's three outputs.
inline std::array<std::vector<double>, 3> reference_detections(const BatchedNms& op, const Scene& scene) {
  std::array<std::vector<double>, 3> outputs;
  auto& [detections, labels, places] = outputs;
  const int columns = columns_of(op.options.boxes);
  for (int64_t image = 0; image < scene.images; ++image) {
    for (const auto& [label, box] : reference::best_in(op.options, scene, image, op.keep_top_k)) {
      const double* values = scene.box(op.options, image, label, box);
      std::transform(values, values + columns, std::back_inserter(detections),
                     [&](double value) { return op.clip_boxes ? std::fmax(std::fmin(value, 1), 0) : value; });
      detections.push_back(scene.score(image, label, box));
      labels.push_back(label);
      places.push_back(scene.boxes_by_class ? label * scene.count + box : box);
    }
    const int64_t rows = (image + 1) * op.keep_top_k;
    detections.resize(rows * (columns + 1), 0);
    labels.resize(rows, -1);
    places.resize(rows, -1);
  }
  return outputs;
}

}  // namespace plugsmith::nms

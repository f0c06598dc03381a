// Whether two boxes overlap too much: a cheap test that clears nearly every pair, and an exact one for the rest.
#pragma once

#include <cmath>

#include "nms/problem.h"
#include "plugsmith/device/math.h"

namespace plugsmith::nms {

/// An upright rectangle around a box. IoU > t means that the intersection exceeds t/(1+t) of the two areas' sum, and
/// `share` is a little less than this box's part of that.
struct Bounds {
  float left;
  float top;
  float right;
  float bottom;
  float share;
};

/// A cheap test: its sign is set for every pair that overlaps too much, and for few others.
PLUGSMITH_DEVICE float margin_between(const Bounds& a, const Bounds& b) {
  const float width = fmaxf(fminf(a.right, b.right) - fmaxf(a.left, b.left), 0);
  return fmaf(-width, fminf(a.bottom, b.bottom) - fmaxf(a.top, b.top), a.share + b.share);
}

struct Threshold {
  float iou;
  float share;

  /// Boxes that do not meet never suppress each other, even below 0.
  PLUGSMITH_DEVICE explicit Threshold(float given) : iou(fmaxf(given, 0)), share(iou / (1 + iou) * (1 - 0x1p-14F)) {}

  PLUGSMITH_DEVICE bool is_exceeded(float common, float area, float other_area) const {
    return common / (area + other_area - common) > iou;
  }
};

/// An axis-aligned box. Each step is rounded as in ONNX Runtime, so that a pair at the threshold falls on the same
/// side.
struct alignas(16) UprightBox {
  Bounds bounds;
  float area;

  PLUGSMITH_DEVICE static UprightBox read(const Problem& problem, int64_t at, const Threshold& threshold) {
    float in[4];
    problem.boxes.read(in, [&](int column) { return at + column; });
    Bounds b{in[0], in[1], in[2], in[3], 0};
    if (problem.options.boxes == Boxes::kCentres) {
      b = {b.left - b.right / 2, b.top - b.bottom / 2, b.left + b.right / 2, b.top + b.bottom / 2, 0};
    } else if (problem.options.boxes == Boxes::kCorners) {
      b = {lesser(b.left, b.right), lesser(b.top, b.bottom), greater(b.right, b.left), greater(b.bottom, b.top), 0};
    }
    b.right += static_cast<float>(problem.options.offset);
    b.bottom += static_cast<float>(problem.options.offset);
    const float area = rounded_product(b.right - b.left, b.bottom - b.top);
    b.share = area * threshold.share;
    return {b, area};
  }

  PLUGSMITH_DEVICE bool overlaps(const UprightBox& other, const Threshold& threshold) const {
    const float width = fminf(bounds.right, other.bounds.right) - fmaxf(bounds.left, other.bounds.left);
    const float height = fminf(bounds.bottom, other.bounds.bottom) - fmaxf(bounds.top, other.bounds.top);
    return width > 0 && height > 0 && threshold.is_exceeded(rounded_product(width, height), area, other.area);
  }
};

struct alignas(16) RotatedBox {
  static constexpr float kLeastArea = 1e-14F;

  Bounds bounds;
  float area;  ///< The area; 0 if the box is empty and overlaps nothing; -1 if it is empty and overlaps everything
  float x;
  float y;
  float half_width;
  float half_height;
  float cosine;
  float sine;

  PLUGSMITH_DEVICE static RotatedBox read(const Problem& problem, int64_t at, const Threshold& threshold) {
    float in[5];
    problem.boxes.read(in, [&](int column) { return at + column; });
    RotatedBox box{{}, in[2] * in[3], in[0], in[1], fabsf(in[2]) / 2, fabsf(in[3]) / 2, cosf(in[4]), sinf(in[4])};
    if (box.area < kLeastArea) {
      const float reach = problem.options.empty_overlaps ? INFINITY : 0;
      box.bounds = {-reach, -reach, reach, reach, 0};
      box.area = problem.options.empty_overlaps ? -1 : 0;
      return box;
    }
    const float rounding = (fabsf(box.x) + fabsf(box.y)) * 0x1p-22F;
    const float across = fabsf(box.cosine) * box.half_width + fabsf(box.sine) * box.half_height + rounding;
    const float down = fabsf(box.sine) * box.half_width + fabsf(box.cosine) * box.half_height + rounding;
    box.bounds = {box.x - across, box.y - down, box.x + across, box.y + down, box.area * threshold.share};
    return box;
  }

  PLUGSMITH_DEVICE bool overlaps(const RotatedBox& other, const Threshold& threshold) const {
    if (area < 0 || other.area < 0) {
      return threshold.iou < 1;
    }
    const float common = lesser(area_shared_with(other), other.area);
    return common > area * 0x1p-20F &&
           threshold.is_exceeded(lesser(common, area), area, other.area);  // Less is rounding.
  }

 private:
  struct Point {
    float x;
    float y;
  };

  PLUGSMITH_DEVICE static float clamp(float value, float low, float high) { return fminf(fmaxf(value, low), high); }

  /// The intersection's area. In this box's own frame, clamping the other's outline to it gives the outline of their
  /// intersection. So Green's theorem gives the area, with no list of vertices and no special case for sides that are
  /// parallel or touch.
  PLUGSMITH_DEVICE float area_shared_with(const RotatedBox& other) const {
    const Point centre{(other.x - x) * cosine + (other.y - y) * sine, (other.y - y) * cosine - (other.x - x) * sine};
    const Point turn{other.cosine * cosine + other.sine * sine, other.sine * cosine - other.cosine * sine};
    const Point along{turn.x * other.half_width, turn.y * other.half_width};
    const Point aside{-turn.y * other.half_height, turn.x * other.half_height};
    const auto corner = [&](float a, float b) {
      return Point{centre.x + a * along.x + b * aside.x, centre.y + a * along.y + b * aside.y};
    };
    return fabsf(area_under(corner(1, 1), corner(1, -1)) + area_under(corner(1, -1), corner(-1, -1)) +
                 area_under(corner(-1, -1), corner(-1, 1)) + area_under(corner(-1, 1), corner(1, 1)));
  }

  /// The integral of y dx along a clamped side.
  PLUGSMITH_DEVICE float area_under(Point from, Point to) const {
    const float start = clamp(from.x, -half_width, half_width);
    const float end = clamp(to.x, -half_width, half_width);
    const float slope = (to.y - from.y) / (to.x - from.x);
    const float first = from.y + (start - from.x) * slope;
    const float last = from.y + (end - from.x) * slope;
    const float low = fminf(first, last);
    const float high = fmaxf(first, last);
    const float floor = clamp(low, -half_height, half_height);
    const float ceiling = clamp(high, -half_height, half_height);
    // From low to high, y stays at the floor, rises, and stays at the ceiling.
    const float raised = (ceiling - floor) / 2 + (high - ceiling);
    const float mean = ceiling > floor ? floor + (ceiling - floor) * (raised / (high - low)) : floor;
    return start == end ? 0 : (end - start) * mean;
  }
};

/// For ProbIoU: one less the Hellinger distance of two Gaussians, each with the variances of a rotated box.
struct alignas(16) GaussianBox {
  Bounds bounds;  ///< Gaussians have none, so every pair gets the exact test.
  float x;
  float y;
  float xx;
  float yy;
  float xy;
  float root;  ///< Of the covariance's determinant

  PLUGSMITH_DEVICE static GaussianBox read(const Problem& problem, int64_t at, const Threshold& /*threshold*/) {
    float in[5];
    problem.boxes.read(in, [&](int column) { return at + column; });
    const float along = in[2] * in[2] / 12;
    const float aside = in[3] * in[3] / 12;
    const float cosine = cosf(in[4]);
    const float sine = sinf(in[4]);
    return {{-1, -1, 1, 1, 0},
            in[0],
            in[1],
            along * cosine * cosine + aside * sine * sine,
            along * sine * sine + aside * cosine * cosine,
            (along - aside) * cosine * sine,
            fabsf(in[2] * in[3]) / 12};
  }

  PLUGSMITH_DEVICE bool overlaps(const GaussianBox& other, const Threshold& threshold) const {
    const float dx = x - other.x;
    const float dy = y - other.y;
    const float a = xx + other.xx;
    const float b = yy + other.yy;
    const float c = xy + other.xy;
    const float determinant = a * b - c * c;
    const float spread = (a * dy * dy + b * dx * dx - 2 * c * dx * dy) / (4 * determinant);
    const float coefficient = expf(-spread) * sqrtf(4 * root * other.root / determinant);  // Bhattacharyya's
    return coefficient > threshold.iou * (2 - threshold.iou);
  }
};

}  // namespace plugsmith::nms

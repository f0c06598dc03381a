// Reading points, and measuring between them.
#pragma once

#include "plugsmith/device.h"
#include "points/problem.h"

namespace plugsmith::points {

PLUGSMITH_DEVICE Point point_at(const Clouds& clouds, int64_t cloud, int32_t index) {
  float values[3];
  clouds.coordinates.read(values, [&](int axis) { return (cloud * clouds.count + index) * 3 + axis; });
  return {values[0], values[1], values[2]};
}

/// Each step is rounded, so that every GPU and the emulator choose the same points.
PLUGSMITH_DEVICE float square_between(const Point& a, const Point& b) {
  return rounded_product(a.x - b.x, a.x - b.x) + rounded_product(a.y - b.y, a.y - b.y) +
         rounded_product(a.z - b.z, a.z - b.z);
}

/// A box with sides along the axes. It leaves out coordinates that are NaN.
struct Box {
  Point low = {INFINITY, INFINITY, INFINITY};
  Point high = {-INFINITY, -INFINITY, -INFINITY};

  PLUGSMITH_DEVICE void include(const Point& point) {
    low = {fminf(low.x, point.x), fminf(low.y, point.y), fminf(low.z, point.z)};
    high = {fmaxf(high.x, point.x), fmaxf(high.y, point.y), fmaxf(high.z, point.z)};
  }

  /// Rounding keeps order, so `square_between` gives no less for any point in the box.
  PLUGSMITH_DEVICE float square_to(const Point& point) const {
    return square_between({fmaxf(low.x, fminf(point.x, high.x)), fmaxf(low.y, fminf(point.y, high.y)),
                           fmaxf(low.z, fminf(point.z, high.z))},
                          point);
  }
};

}  // namespace plugsmith::points

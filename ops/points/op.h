// The two plugins of this folder: their attributes, types and shapes. docs/point-clouds.md describes them for users.
#pragma once

#include <cmath>
#include <vector>

#include "points/problem.h"

namespace plugsmith::points {

inline Status expect_clouds(const char* name, const Shape& shape) {
  if (shape.rank() != 3 || differ(shape[2], 3) || differ(min(shape[0] * shape[1], 1 << 30), shape[0] * shape[1])) {
    return Status::error(name, " must be [batch,count,3], at most 2^30 in all, but are ", shape.text());
  }
  return {};
}

inline Clouds clouds_of(const Input& input) {
  return {untyped(input), input.extent(0), static_cast<int32_t>(input.extent(1))};
}

/// Points [B,N,3], and if asked the int32 indices [B] to start at, give int32 [B,M].
struct FurthestPoints : Operator {
  static constexpr const char* kName = "PlugsmithFurthestPoints";

  int32_t samples = 0;
  int32_t stride = 0;  ///< If it is positive, M is N divided by it.
  bool skips_origin = false;
  bool has_first = false;
  float largest_square = 1e10F;  ///< Squared distances beyond it count as equal.
  bool fp32_points = false;      ///< Keeps a weakly typed network from lowering the points' precision.

  std::vector<Attribute> attributes() {
    return {{"samples", &samples},
            {"stride", &stride},
            {"skips_origin", &skips_origin},
            {"has_first", &has_first},
            {"largest_square", &largest_square},
            {"fp32_points", &fp32_points}};
  }

  Status validate() const {
    if (!(largest_square > 0)) {
      return Status::error("largest_square must be positive, but is ", largest_square);
    }
    return std::min(samples, stride) == 0 && std::max(samples, stride) > 0
               ? Status()
               : Status::error("it needs a positive number of samples or a stride, but has ", samples, " and ", stride);
  }

  std::vector<Signature> signatures() const {
    std::vector<Signature> all;
    for (const DataType type : float_types(fp32_points)) {
      all.push_back({has_first ? std::vector{type, DataType::kInt32} : std::vector{type}, {DataType::kInt32}});
    }
    return all;
  }

  Status shapes(Shapes& shapes) const {
    const Shape& points = shapes.inputs[0];
    PLUGSMITH_TRY(expect_clouds("the points", points));
    if (has_first && (shapes.inputs[1].rank() != 1 || differ(shapes.inputs[1][0], points[0]))) {
      return Status::error("it needs one first index for each cloud of ", points.text(), ", but has ",
                           shapes.inputs[1].text());
    }
    shapes.outputs[0] = {points[0], stride > 0 ? floor_div(points[1], stride) : Dim(samples)};
    return {};
  }

  void workspace(const Shapes& shapes, WorkspacePlan& plan) const {
    const Dim count = shapes.inputs[0][0] * shapes.inputs[0][1];
    plan.add<Point>(count);
    plan.add<int32_t>(count);
    plan.add<float>(count);
  }

  Status enqueue(const Call& call) const {
    const Output& indices = call.outputs[0];
    return sample_furthest(
        {clouds_of(call.inputs[0]), static_cast<int32_t>(indices.extent(1)), skips_origin, largest_square,
         has_first ? static_cast<const int32_t*>(call.inputs[1].data) : nullptr, call.buffer<Point>(0),
         call.buffer<int32_t>(1), call.buffer<float>(2), static_cast<int32_t*>(indices.data)},
        call.stream);
  }
};

/// Points [B,N,3] and centres [B,M,3] give int32 [B,M,K], and before that, if asked, int32 counts [B,M].
struct BallQuery : Operator {
  static constexpr const char* kName = "PlugsmithBallQuery";

  float radius = 0;
  float least_radius = 0;
  int32_t samples = 0;
  bool has_counts = false;
  bool fp32_points = false;

  std::vector<Attribute> attributes() {
    return {{"radius", &radius, true},
            {"least_radius", &least_radius},
            {"samples", &samples, true},
            {"has_counts", &has_counts},
            {"fp32_points", &fp32_points}};
  }

  Status validate() const {
    return samples > 0 && least_radius >= 0 && radius > least_radius
               ? Status()
               : Status::error("it needs a positive number of samples, and a radius above the least, but has ", samples,
                               ", ", radius, " and ", least_radius);
  }

  std::vector<Signature> signatures() const {
    std::vector<Signature> all;
    for (const DataType type : float_types(fp32_points)) {
      all.push_back({{type, type}, std::vector(has_counts ? 2 : 1, DataType::kInt32)});
    }
    return all;
  }

  Status shapes(Shapes& shapes) const {
    const Shape& centres = shapes.inputs[1];
    PLUGSMITH_TRY(expect_clouds("the points", shapes.inputs[0]));
    PLUGSMITH_TRY(expect_clouds("the centres", centres));
    if (differ(shapes.inputs[0][0], centres[0])) {
      return Status::error("the points and the centres must have one batch, but are ", shapes.inputs[0].text(), " and ",
                           centres.text());
    }
    shapes.outputs[0] = {centres[0], centres[1]};
    shapes.outputs[has_counts ? 1 : 0] = {centres[0], centres[1], samples};
    return {};
  }

  Status enqueue(const Call& call) const {
    return query_balls({clouds_of(call.inputs[0]), clouds_of(call.inputs[1]), least_radius * least_radius,
                        radius * radius, samples, static_cast<int32_t*>(call.outputs[has_counts ? 1 : 0].data),
                        has_counts ? static_cast<int32_t*>(call.outputs[0].data) : nullptr},
                       call.stream);
  }
};

}  // namespace plugsmith::points

// The three plugins of this folder: their attributes, types and shapes. docs/bev.md describes them for users.
#pragma once

#include <set>
#include <vector>

#include "bev/problem.h"
#include "plugsmith/operator.h"
#include "plugsmith/variants.h"

namespace plugsmith::bev {

/// The first `floats` of `count` inputs have the output's type. The others are all int32, all int64, or int64 just
/// where `int64_inputs` has their bit. TensorRT times every signature, so not every mixture is one.
inline std::vector<Signature> indexed_signatures(int floats, int count, int32_t int64_inputs) {
  const int32_t all = (1 << count) - (1 << floats);
  std::vector<Signature> signatures;
  for (const DataType data : compiled_types()) {
    for (const int32_t wide : std::set<int32_t>{0, int64_inputs & all, all}) {
      Signature& signature = signatures.emplace_back(Signature{std::vector<DataType>(floats, data), {data}});
      for (int input = floats; input < count; ++input) {
        signature.inputs.push_back((wide >> input & 1) != 0 ? DataType::kInt64 : DataType::kInt32);
      }
    }
  }
  return signatures;
}

inline Status validate_grid(const char* names, const std::vector<int32_t>& extents) {
  Shape grid;
  int64_t cells = 1;
  for (const int32_t extent : extents) {
    grid.push_back(extent);
    cells = extent > 0 && cells <= kMostItems ? cells * extent : kMostItems + 1;
  }
  if (cells <= kMostItems) {
    return {};
  }
  return Status::error(names, " must be positive, with a product below 2^31, but the grid is ", grid.text());
}

/// Inputs from `first` to `last` must be lists of one length.
inline Status expect_lists(const char* names, const Shapes& shapes, int first, int last) {
  for (int input = first + 1; input <= last; ++input) {
    const Shape& a = shapes.inputs[input - 1];
    const Shape& b = shapes.inputs[input];
    if (a.rank() != 1 || b.rank() != 1 || differ(a[0], b[0])) {
      return Status::error(names, " must be 1-D and of one length, but inputs ", input - 1, " and ", input, " are ",
                           a.text(), " and ", b.text());
    }
  }
  return {};
}

/// BEVDet's bev_pool_v2: depth of any shape, features [...,C], ranks_depth, ranks_feat and ranks_bev [R], and
/// interval_starts and interval_lengths [I] give [1,out_height,out_width,C].
struct BevPool : Operator {
  static constexpr const char* kName = "PlugsmithBevPool";

  int32_t height = 0;
  int32_t width = 0;
  int32_t int64_inputs = 0;

  std::vector<Attribute> attributes() {
    return {{"out_height", &height, true}, {"out_width", &width, true}, {"int64_inputs", &int64_inputs}};
  }
  Status validate() const { return validate_grid("out_height and out_width", {height, width}); }
  std::vector<Signature> signatures() const { return indexed_signatures(2, 7, int64_inputs); }

  Status shapes(Shapes& shapes) const {
    const Shape& features = shapes.inputs[1];
    if (features.rank() < 2) {
      return Status::error("the features must be [...,C], but are ", features.text());
    }
    PLUGSMITH_TRY(expect_lists("ranks_depth, ranks_feat and ranks_bev", shapes, 2, 4));
    PLUGSMITH_TRY(expect_lists("interval_starts and interval_lengths", shapes, 5, 6));
    shapes.outputs[0] = {1, height, width, features[features.rank() - 1]};
    return {};
  }

  static Dim rows_of(const Shape& features) {
    Dim rows = 1;
    for (int axis = 0; axis + 1 < features.rank(); ++axis) {
      rows = rows * features[axis];
    }
    return rows;
  }

  void workspace(const Shapes& shapes, WorkspacePlan& plan) const {
    const Dim row_bytes = shapes.outputs[0][3] * static_cast<int64_t>(size_of(shapes.types[1]));
    plan.add<char>(rows_of(shapes.inputs[1]) * ceil_div(row_bytes, kPacketBytes) * kPacketBytes);
  }

  Status enqueue(const Call& call) const {
    Pooling problem;
    problem.has_ranks = true;
    problem.grid[2] = height;
    problem.grid[3] = width;
    problem.points = call.inputs[2].size();
    problem.intervals = call.inputs[5].size();
    problem.depths = call.inputs[0].size();
    problem.rows = rows_of(call.inputs[1].shape).value();
    problem.channels = call.outputs[0].extent(3);
    problem.depth = call.inputs[0].data;
    problem.features = call.inputs[1].data;
    problem.depth_ranks = untyped(call.inputs[2]);
    problem.feature_ranks = untyped(call.inputs[3]);
    problem.places = untyped(call.inputs[4]);
    problem.starts = untyped(call.inputs[5]);
    problem.lengths = untyped(call.inputs[6]);
    problem.output = call.outputs[0].data;
    problem.padded = call.buffer<char>(0);
    problem.stream = call.stream;
    return pool(problem, call.outputs[0].type);
  }
};

/// BEVFusion's pooling: x [R,C], geom_feats [R,4], and interval_lengths and interval_starts [I] give [B,D,H,W,C].
struct BevSum : Operator {
  static constexpr const char* kName = "PlugsmithBevSum";

  int32_t batch = 0;
  int32_t depth = 0;
  int32_t height = 0;
  int32_t width = 0;
  int32_t int64_inputs = 0;

  std::vector<Attribute> attributes() {
    return {{"batch_size", &batch, true},
            {"dimension", &depth, true},
            {"height", &height, true},
            {"width", &width, true},
            {"int64_inputs", &int64_inputs}};
  }
  Status validate() const {
    return validate_grid("batch_size, dimension, height and width", {batch, depth, height, width});
  }
  std::vector<Signature> signatures() const { return indexed_signatures(1, 4, int64_inputs); }

  Status shapes(Shapes& shapes) const {
    const Shape& x = shapes.inputs[0];
    const Shape& places = shapes.inputs[1];
    if (x.rank() != 2 || places.rank() != 2 || differ(x[0], places[0]) || differ(places[1], 4)) {
      return Status::error("x must be [R,C] and geom_feats [R,4], but they are ", x.text(), " and ", places.text());
    }
    PLUGSMITH_TRY(expect_lists("interval_lengths and interval_starts", shapes, 2, 3));
    shapes.outputs[0] = {batch, depth, height, width, x[1]};
    return {};
  }

  Status enqueue(const Call& call) const {
    Pooling problem;
    for (int axis = 0; axis < 4; ++axis) {
      problem.grid[axis] = call.outputs[0].extent(axis);
    }
    problem.points = problem.rows = call.inputs[0].extent(0);
    problem.intervals = call.inputs[2].size();
    problem.channels = call.inputs[0].extent(1);
    problem.features = call.inputs[0].data;
    problem.places = untyped(call.inputs[1]);
    problem.lengths = untyped(call.inputs[2]);
    problem.starts = untyped(call.inputs[3]);
    problem.output = call.outputs[0].data;
    problem.stream = call.stream;
    return pool(problem, call.outputs[0].type);
  }
};

/// PointPillars' scatter: features [N,P,C], coordinates [N,P,4] and counts [N] give [N,C,h,w]. Without its N, it is 1.
struct PillarScatter : Operator {
  static constexpr const char* kName = "PlugsmithPillarScatter";

  std::vector<int32_t> dense_shape;
  int32_t int64_inputs = 0;

  std::vector<Attribute> attributes() { return {{"dense_shape", &dense_shape, true}, {"int64_inputs", &int64_inputs}}; }

  Status validate() const {
    if (dense_shape.size() != 2) {
      return Status::error("dense_shape must hold a height and a width, but holds ", dense_shape.size(), " values");
    }
    return validate_grid("dense_shape", dense_shape);
  }

  std::vector<Signature> signatures() const { return indexed_signatures(1, 3, int64_inputs); }

  Status shapes(Shapes& shapes) const {
    const Shape& features = shapes.inputs[0];
    const Shape& places = shapes.inputs[1];
    const Shape& counts = shapes.inputs[2];
    const int last = features.rank() - 1;
    const Dim batch = last == 2 ? features[0] : 1;
    if ((last != 1 && last != 2) || places.rank() != features.rank() || differ(features[0], places[0]) ||
        differ(features[last - 1], places[last - 1]) || differ(places[last], 4) || differ(counts.volume(), batch)) {
      return Status::error("the inputs must be [N,P,C], [N,P,4] and [N], or [P,C], [P,4] and [1], but are ",
                           features.text(), ", ", places.text(), " and ", counts.text());
    }
    shapes.outputs[0] = {batch, features[last], dense_shape[0], dense_shape[1]};
    return {};
  }

  void workspace(const Shapes& shapes, WorkspacePlan& plan) const {
    plan.add<int32_t>(shapes.outputs[0][0] * shapes.outputs[0].volume(2));
  }

  Status enqueue(const Call& call) const {
    const Output& output = call.outputs[0];
    Scattering problem;
    problem.batch = output.extent(0);
    problem.pillars = call.inputs[0].extent(call.inputs[0].rank() - 2);
    problem.channels = output.extent(1);
    problem.height = output.extent(2);
    problem.width = output.extent(3);
    problem.features = call.inputs[0].data;
    problem.coordinates = untyped(call.inputs[1]);
    problem.counts = untyped(call.inputs[2]);
    problem.output = output.data;
    problem.owners = call.buffer<int32_t>(0);
    problem.stream = call.stream;
    return scatter(problem, output.type);
  }
};

}  // namespace plugsmith::bev

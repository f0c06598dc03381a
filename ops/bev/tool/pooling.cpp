// The two poolings as the tool sees them.
#include <unordered_map>

#include "bev/tool/nodes.h"
#include "operator/tuned_support.h"

namespace plugsmith::bev {
namespace {

using model::Array;

/// `head` computes float32 `terms` [R,C] and int64 `cells` [R]. A running sum spreads each interval's cell, plus one,
/// over its points. Points in no interval keep 0, and go to a spare row.
std::optional<onnx::FunctionProto> define_pooling(int opset, const std::string& inputs, const std::string& head,
                                                  const Integers& grid) {
  if (opset < 16) {  // ScatterND cannot add before it.
    return std::nullopt;
  }
  return op::parse_function(opset, fmt::format("({}) => (Y)", inputs),
                            fmt::format(R"(
      zero = Constant <value_ints = [0]> ()
      one = Constant <value_ints = [1]> ()
      last = Constant <value_ints = [-1]> ()
      axis = Constant <value_int = 0> ()
      rows = Constant <value_ints = [{}]> ()
      grid = Constant <value_ints = [{}]> ()
      {}
      firsts = Cast <to = 7> (starts)
      counts = Cast <to = 7> (lengths)
      ends = Add (firsts, counts)
      padded = Concat <axis = 0> (cells, zero)
      named = Gather (padded, firsts)
      up = Add (named, one)
      down = Neg (up)
      flat = Mul (padded, zero)
      edges = Concat <axis = 0> (firsts, ends)
      edge_list = Unsqueeze (edges, one)
      changes = Concat <axis = 0> (up, down)
      steps = ScatterND <reduction = "add"> (flat, edge_list, changes)
      spread = CumSum (steps, axis)
      targets = Slice (spread, zero, last)
      target_list = Unsqueeze (targets, one)
      channels = Shape <start = -1> (features)
      canvas_shape = Concat <axis = 0> (rows, channels)
      canvas = ConstantOfShape (canvas_shape)
      sums = ScatterND <reduction = "add"> (canvas, target_list, terms)
      kept = Slice (sums, one, rows)
      shape = Concat <axis = 0> (grid, channels)
      pooled = Reshape <allowzero = 1> (kept, shape)
      Y = CastLike (pooled, features))",
                                        model::volume(grid) + 1, fmt::join(grid, ", "), head));
}

/// Of uneven lengths, each with a cell of its own. Those for which no cell or point is left are empty.
Points sample_intervals(int64_t points, int64_t intervals, int64_t cells, std::mt19937& random) {
  const int64_t used = std::min({points, intervals, cells});
  Integers cuts = shuffled_range(points, random);
  cuts.resize(used);
  std::ranges::sort(cuts);
  const Integers places = shuffled_range(cells, random);
  Points sample{{}, {}, Integers(points), Integers(intervals), Integers(intervals)};
  for (int64_t interval = 0; interval < used; ++interval) {
    const int64_t start = sample.starts[interval] = interval == 0 ? 0 : cuts[interval];
    sample.lengths[interval] = (interval + 1 < used ? cuts[interval + 1] : points) - start;
    std::fill_n(sample.cells.begin() + start, sample.lengths[interval], places[interval]);
  }
  return sample;
}

/// The points, the intervals, the channels, and any other extent. The channels are as many as an output of so many
/// cells allows.
std::vector<model::Extents> pooling_extents(int64_t cells) {
  const int64_t most = std::max<int64_t>((1 << 16) / std::max<int64_t>(cells, 1), 1) * 8;
  return {{301, 23, 7, 3},
          {301, 23, 8, 4},
          {1, 1, 1, 1},
          {6000, 3300, 4, 3},                           // More intervals than blocks can have
          {9000, 3, 3, 2},                              // Intervals that teams share
          {500, 40, std::min<int64_t>(most, 520), 2}};  // Rows that blocks share
}

/// The first of the lists from `first` to `last` that declares its length gives it.
int64_t list_length(const Types& inputs, int first, int last, const op::Recipe& recipe, size_t role) {
  int64_t length = recipe.extents[role];
  for (int input = last; recipe.is_declared && input >= first; --input) {
    length = op::known_extent_or(inputs[input], 0, length);
  }
  return length;
}

/// Empty intervals, and points in no interval, are padding, which may hold anything.
Objection reject_intervals(const Array& starts, const Array& lengths, const Integers& cells,
                           const std::function<Objection(int64_t)>& reject_point) {
  std::unordered_map<int64_t, int64_t> owners;
  for (int64_t interval = 0, count = starts.size(); interval < count; ++interval) {
    const int64_t start = starts.integer(interval);
    if (lengths.integer(interval) == 0) {
      continue;
    }
    Objection objection = outside("interval_starts", starts, interval, std::ssize(cells) - 1);
    objection = objection ? objection : outside("interval_lengths", lengths, interval, std::ssize(cells) - start);
    for (int64_t point = 0; !objection && point < lengths.integer(interval); ++point) {
      objection = reject_point(start + point);
    }
    if (objection) {
      return objection;
    }
    if (const auto [owner, is_new] = owners.try_emplace(cells[start], interval); !is_new) {
      return fmt::format("each cell must have one interval at most, but intervals {} and {} both start in cell {}",
                         owner->second, interval, cells[start]);
    }
  }
  return std::nullopt;
}

/// Whether the definition cannot say it: intervals overlap, or even an empty one is outside the points.
bool is_irregular(const Points& points) {
  std::vector<bool> taken(points.cells.size());
  for (size_t interval = 0; interval < points.starts.size(); ++interval) {
    const int64_t start = points.starts[interval];
    if (!is_below(start, std::ssize(taken) + 1) || !is_below(points.lengths[interval], std::ssize(taken) - start + 1)) {
      return true;
    }
    for (int64_t point = start; point < start + points.lengths[interval]; ++point) {
      if (taken[point]) {
        return true;
      }
      taken[point] = true;
    }
  }
  return false;
}

Points ranked_points(const Arrays& inputs) {
  return {inputs[2].integers(), inputs[3].integers(), inputs[4].integers(), inputs[5].integers(), inputs[6].integers()};
}

int64_t row_count(const Array& features) {
  return model::volume({features.extents.begin(), features.extents.end() - 1});
}

}  // namespace

std::optional<onnx::FunctionProto> BevPoolNode::definition(int opset, const Types& /*inputs*/) const {
  return define_pooling(opset, "depth, features, ranks_depth, ranks_feat, ranks_bev, starts, lengths", R"(
      depths = Reshape (depth, last)
      table = Flatten <axis = -1> (features)
      picked_depths = Gather (depths, ranks_depth)
      picked_rows = Gather (table, ranks_feat)
      wide_depths = Cast <to = 1> (picked_depths)
      wide_rows = Cast <to = 1> (picked_rows)
      weights = Unsqueeze (wide_depths, one)
      terms = Mul (weights, wide_rows)
      cells = Cast <to = 7> (ranks_bev))",
                        {1, op.height, op.width});
}

std::vector<model::Extents> BevPoolNode::sample_extents(const Types& /*inputs*/) const {
  return pooling_extents(cells());
}

Arrays BevPoolNode::sample(const Types& inputs, const op::Recipe& recipe, std::mt19937& random) const {
  Arrays arrays;
  for (int input = 0; input < 2; ++input) {
    model::Extents extents(inputs[input].rank().value_or(4));
    for (int axis = 0; axis < std::ssize(extents); ++axis) {
      extents[axis] = recipe.extent(axis + 1 < std::ssize(extents) ? 3 : 2, inputs[input], axis);
    }
    arrays.push_back(op::random_array(inputs[input], extents, input == 1 ? recipe.scale : 1, random));
  }
  const int64_t count = list_length(inputs, 2, 4, recipe, 0);
  Points points = sample_intervals(count, list_length(inputs, 5, 6, recipe, 1), cells(), random);
  for (int64_t point = 0; point < count; ++point) {
    points.depth_ranks.push_back(static_cast<int64_t>(random() % std::max<int64_t>(arrays[0].size(), 1)));
    points.feature_ranks.push_back(static_cast<int64_t>(random() % std::max<int64_t>(row_count(arrays[1]), 1)));
  }
  for (const Integers& list : {points.depth_ranks, points.feature_ranks, points.cells, points.starts, points.lengths}) {
    arrays.push_back(op::index_array(inputs[arrays.size()], {std::ssize(list)}, list));
  }
  return arrays;
}

Objection BevPoolNode::reject_values(const Arrays& inputs) const {
  const int64_t depths = inputs[0].size();
  const int64_t rows = row_count(inputs[1]);
  return reject_intervals(inputs[5], inputs[6], inputs[4].integers(), [&](int64_t point) {
    Objection objection = outside("ranks_depth", inputs[2], point, depths - 1);
    objection = objection ? objection : outside("ranks_feat", inputs[3], point, rows - 1);
    return objection ? objection : outside("ranks_bev", inputs[4], point, cells() - 1);
  });
}

bool BevPoolNode::undefined_for(const Arrays& inputs) const {
  return reject_values(inputs) || is_irregular(ranked_points(inputs));
}

Arrays BevPoolNode::reference(const Arrays& inputs) const {
  const int64_t channels = inputs[1].extents.back();
  return {op::array_of(
      {1, op.height, op.width, channels},
      reference_pool(op::values_of(inputs[0]), op::values_of(inputs[1]), ranked_points(inputs), cells(), channels))};
}

std::optional<onnx::FunctionProto> BevSumNode::definition(int opset, const Types& /*inputs*/) const {
  const int64_t plane = int64_t{op.height} * op.width;
  return define_pooling(opset, "features, geom_feats, lengths, starts",
                        fmt::format(R"(
      terms = Cast <to = 1> (features)
      places = Cast <to = 7> (geom_feats)
      strides = Constant <value_ints = [{}, 1, {}, {}]> ()
      offsets = Mul (places, strides)
      cells = ReduceSum <keepdims = 0> (offsets, one))",
                                    op.width, plane, plane * op.depth),
                        grid());
}

std::vector<model::Extents> BevSumNode::sample_extents(const Types& /*inputs*/) const {
  return pooling_extents(model::volume(grid()));
}

Arrays BevSumNode::sample(const Types& inputs, const op::Recipe& recipe, std::mt19937& random) const {
  const int64_t count = list_length(inputs, 0, 1, recipe, 0);
  const int64_t intervals = list_length(inputs, 2, 3, recipe, 1);
  const Points points = sample_intervals(count, intervals, model::volume(grid()), random);
  Integers places;
  for (const int64_t cell : points.cells) {
    const int64_t slice = cell / op.width / op.height;
    places.insert(places.end(), {cell / op.width % op.height, cell % op.width, slice % op.depth, slice / op.depth});
  }
  return {op::random_array(inputs[0], {count, recipe.extent(2, inputs[0], 1)}, recipe.scale, random),
          op::index_array(inputs[1], {count, 4}, places), op::index_array(inputs[2], {intervals}, points.lengths),
          op::index_array(inputs[3], {intervals}, points.starts)};
}

Points BevSumNode::points_of(const Arrays& inputs) const {
  return unranked(cells_of(inputs[1].integers(), grid()), inputs[3].integers(), inputs[2].integers());
}

Objection BevSumNode::reject_values(const Arrays& inputs) const {
  const std::array extents = {op.height, op.width, op.depth, op.batch};
  return reject_intervals(inputs[3], inputs[2], cells_of(inputs[1].integers(), grid()), [&](int64_t point) {
    Objection objection;
    for (int column = 0; column < 4 && !objection; ++column) {
      objection = outside("geom_feats", inputs[1], 4 * point + column, extents[column] - 1);
    }
    return objection;
  });
}

bool BevSumNode::undefined_for(const Arrays& inputs) const {
  return reject_values(inputs) || is_irregular(points_of(inputs));
}

Arrays BevSumNode::reference(const Arrays& inputs) const {
  const int64_t channels = inputs[0].extents[1];
  return {
      op::array_of({op.batch, op.depth, op.height, op.width, channels},
                   reference_pool({1}, op::values_of(inputs[0]), points_of(inputs), model::volume(grid()), channels))};
}

}  // namespace plugsmith::bev

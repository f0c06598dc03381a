// Pillar scatter as the tool sees it.
#include <set>

#include "bev/tool/nodes.h"
#include "operator/tuned_support.h"

namespace plugsmith::bev {
namespace {

/// The rows that are in use, for counts that are in range.
Integers filled_rows(const Arrays& inputs) {
  const int64_t pillars = inputs[0].extents[inputs[0].rank() - 2];
  Integers rows;
  for (int64_t image = 0; image < inputs[2].size(); ++image) {
    for (int64_t pillar = 0; pillar < inputs[2].integer(image); ++pillar) {
      rows.push_back(image * pillars + pillar);
    }
  }
  return rows;
}

}  // namespace

/// Pillars beyond their image's count go to a spare row.
std::optional<onnx::FunctionProto> PillarScatterNode::definition(int opset, const Types& /*inputs*/) const {
  if (opset < 15) {  // For CastLike, and Shape's range
    return std::nullopt;
  }
  const int64_t plane = int64_t{op.dense_shape[0]} * op.dense_shape[1];
  return op::parse_function(opset, "(features, coords, counts) => (Y)",
                            fmt::format(R"(
      zero = Constant <value_int = 0> ()
      one = Constant <value_int = 1> ()
      second = Constant <value_ints = [1]> ()
      last = Constant <value_ints = [-1]> ()
      plane = Constant <value_ints = [{}]> ()
      grid = Constant <value_ints = [{}]> ()
      strides = Constant <value_ints = [0, 0, {}, 1]> ()
      places = Cast <to = 7> (coords)
      offsets = Mul (places, strides)
      cells = ReduceSum <keepdims = 0> (offsets, last)
      wide_counts = Cast <to = 7> (counts)
      count_list = Reshape (wide_counts, last)
      batch = Shape (count_list)
      slots = Shape <start = -2, end = -1> (features)
      channels = Shape <start = -1> (features)
      batch_size = Squeeze (batch)
      slot_count = Squeeze (slots)
      images = Range (zero, batch_size, one)
      pillars = Range (zero, slot_count, one)
      limits = Unsqueeze (count_list, second)
      filled = Less (pillars, limits)
      origins = Mul (images, plane)
      origin_column = Unsqueeze (origins, second)
      in_batch = Add (cells, origin_column)
      after_spare = Add (in_batch, one)
      targets = Where (filled, after_spare, zero)
      flat_targets = Reshape (targets, last)
      target_list = Unsqueeze (flat_targets, second)
      table = Flatten <axis = -1> (features)
      all_cells = Mul (batch, plane)
      rows = Add (all_cells, one)
      canvas_shape = Concat <axis = 0> (rows, channels)
      zeros = ConstantOfShape (canvas_shape)
      canvas = CastLike (zeros, features)
      painted = ScatterND (canvas, target_list, table)
      kept = Slice (painted, second, rows)
      shape = Concat <axis = 0> (batch, grid, channels)
      channel_last = Reshape <allowzero = 1> (kept, shape)
      Y = Transpose <perm = [0, 3, 1, 2]> (channel_last))",
                                        plane, fmt::join(op.dense_shape, ", "), op.dense_shape[1]));
}

/// The batch, the pillars and the channels.
std::vector<model::Extents> PillarScatterNode::sample_extents(const Types& /*inputs*/) const {
  return {{1, 37, 7}, {2, 38, 8}, {1, 1, 1}, {2, 700, 3}};
}

Arrays PillarScatterNode::sample(const Types& inputs, const op::Recipe& recipe, std::mt19937& random) const {
  const int last = inputs[0].rank().value_or(inputs[1].rank().value_or(3)) - 1;
  const int64_t batch = last == 2 ? op::known_extent_or(inputs[2], 0, recipe.extent(0, inputs[0], 0, inputs[1], 0)) : 1;
  const int64_t pillars = recipe.extent(1, inputs[0], last - 1, inputs[1], last - 1);
  const int64_t width = op.dense_shape[1];
  Integers places;
  Integers counts;
  for (int64_t image = 0; image < batch; ++image) {
    const Integers cells = shuffled_range(op.dense_shape[0] * width, random);
    counts.push_back(std::min(pillars - pillars / (image + 3), std::ssize(cells)));
    for (int64_t pillar = 0; pillar < pillars; ++pillar) {
      const int64_t cell = cells[pillar % cells.size()];
      places.insert(places.end(), {image, 0, cell / width, cell % width});
    }
  }
  const auto ending_in = [&](int64_t end) {
    return last == 2 ? Integers{batch, pillars, end} : Integers{pillars, end};
  };
  model::Extents count_extents(inputs[2].rank().value_or(1), 1);
  std::fill_n(count_extents.begin(), std::min<size_t>(count_extents.size(), 1), batch);
  return {op::random_array(inputs[0], ending_in(recipe.extent(2, inputs[0], last)), recipe.scale, random),
          op::index_array(inputs[1], ending_in(4), places), op::index_array(inputs[2], count_extents, counts)};
}

Objection PillarScatterNode::reject_values(const Arrays& inputs) const {
  for (int64_t image = 0; image < inputs[2].size(); ++image) {
    if (Objection objection = outside("count", inputs[2], image, inputs[0].extents[inputs[0].rank() - 2])) {
      return objection;
    }
  }
  for (const int64_t row : filled_rows(inputs)) {
    for (int axis = 0; axis < 2; ++axis) {
      if (Objection objection = outside("coords", inputs[1], 4 * row + 2 + axis, op.dense_shape[axis] - 1)) {
        return objection;
      }
    }
  }
  return std::nullopt;
}

/// ScatterND does not say which of two pillars in one cell wins.
bool PillarScatterNode::undefined_for(const Arrays& inputs) const {
  std::set<std::array<int64_t, 3>> taken;
  return reject_values(inputs) || !std::ranges::all_of(filled_rows(inputs), [&](int64_t row) {
           const int64_t image = row / inputs[0].extents[inputs[0].rank() - 2];
           return taken.insert({image, inputs[1].integer(4 * row + 2), inputs[1].integer(4 * row + 3)}).second;
         });
}

Arrays PillarScatterNode::reference(const Arrays& inputs) const {
  const Integers extents = {inputs[2].size(), inputs[0].extents.back(), op.dense_shape[0], op.dense_shape[1]};
  return {op::array_of(
      extents, reference_scatter(op::values_of(inputs[0]), inputs[1].integers(), inputs[2].integers(), extents))};
}

}  // namespace plugsmith::bev

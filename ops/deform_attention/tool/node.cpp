#include "deform_attention/tool/node.h"

#include "base/error.h"
#include "deform_attention/tool/reference.h"
#include "operator/tuned_support.h"

namespace plugsmith::deform_attention {
namespace {

using model::Array;
using model::Extents;
using model::Type;
using op::known_extent_or;
using op::values_of;
using Proto = onnx::TensorProto;

/// One level of the definition, from `planes` [N,M,D,S], and `places` [N,Q,M,points,2] from `first` to `last`.
std::string level_text(const DeformAttention& op, int level) {
  const char* grid = op.locations == Locations::kGrid ? "grid{0} = Identity (own{0})"
                     : op.has_reference()             ? R"(
      count{0} = Sub (last{0}, first{0})
      length{0} = Squeeze (count{0})
      turns{0} = Range (nought, length{0}, step)
      picks{0} = Mod (turns{0}, references)
      origins{0} = Gather <axis = 3> (origins, picks{0})
      xy{0} = Gather (size{0}, swap)
      scale{0} = Cast <to = 1> (xy{0})
      shift{0} = Div (own{0}, scale{0})
      unit{0} = Add (origins{0}, shift{0})
      twice{0} = Add (unit{0}, unit{0})
      grid{0} = Sub (twice{0}, unit))"
                                          : "twice{0} = Add (own{0}, own{0}) grid{0} = Sub (twice{0}, unit)";
  const std::string text = std::string(R"(
      index{0} = Constant <value = int64 {{{0}}}> ()
      size{0} = Gather (sizes, index{0})
      area{0} = ReduceProd (size{0})
      {1}
      end{0} = Add (start{0}, area{0})
      flat{0} = Slice (planes, start{0}, end{0}, three)
      plane_shape{0} = Concat <axis = 0> (rest, channels, size{0})
      plane{0} = Reshape (flat{0}, plane_shape{0})
      first{0} = Identity ({2})
      {3}
      last{0} = Add (first{0}, points{0})
      own{0} = Slice (places, first{0}, last{0}, three)
      )") + grid + R"(
      by_head{0} = Transpose <perm = [0, 2, 1, 3, 4]> (grid{0})
      grid_shape{0} = Concat <axis = 0> (rest, queries, points{0}, two)
      points_grid{0} = Reshape (by_head{0}, grid_shape{0})
      sampled{0} = GridSample (plane{0}, points_grid{0}))";
  const std::string start =
      op.has_starts
          ? fmt::format("list{0} = Unsqueeze (index{0}, zero) start{0} = Gather (firsts, list{0})", level)
          : fmt::format("start{} = Identity ({})", level, level == 0 ? "zero" : fmt::format("end{}", level - 1));
  const std::string points =
      op.points.empty() ? fmt::format("points{} = Div (all_points, levels)", level)
                        : fmt::format("points{} = Constant <value = int64[1] {{{}}}> ()", level, op.points[level]);
  return fmt::format(fmt::runtime(text), level, start, level == 0 ? "zero" : fmt::format("last{}", level - 1), points);
}

/// Halves the extents from level to level, as a feature pyramid does, and takes at most `texels` in all.
Extents pyramid(int64_t levels, int64_t texels) {
  Extents shapes;
  auto height = std::max<int64_t>(std::lround(std::sqrt(0.55 * static_cast<double>(texels))), 1);
  for (int64_t level = 0; level < levels; ++level) {
    const int64_t share = level + 1 == levels ? texels : std::max<int64_t>((texels - levels + level + 1) * 3 / 4, 1);
    height = std::clamp<int64_t>(height, 1, std::max<int64_t>(share, 1));
    shapes.insert(shapes.end(), {height, share / height});
    texels -= share / height * height;
    height = (height + 1) / 2;
  }
  return shapes;
}

/// The product of the extents from `first` on, if the type has them all.
int64_t volume_or(const Type& type, int first, int64_t fallback) {
  const Extents all = type.extents();
  const Extents tail(all.begin() + std::min<int64_t>(first, std::ssize(all)), all.end());
  return tail.empty() || std::ranges::count(tail, -1) > 0 ? fallback : model::volume(tail);
}

std::vector<Plane> planes_in(const DeformAttention& op, const std::vector<Array>& inputs) {
  return planes_of(values_of(inputs[1]), op.has_starts ? values_of(inputs[2]) : std::vector<double>());
}

}  // namespace

std::optional<std::string> AttentionNode::adapt(const std::vector<Type>& inputs) {
  op.fp32_locations = inputs[op.reference_input()].element() == Proto::FLOAT;
  return std::nullopt;
}

std::optional<onnx::FunctionProto> AttentionNode::definition(int opset, const std::vector<Type>& inputs) const {
  const int64_t levels = known_extent_or(inputs[1], 0, 0);
  if (opset < 16 || levels == 0 || levels > kMostPoints) {
    return std::nullopt;
  }
  std::string body = R"(
      zero = Constant <value = int64[1] {0}> ()
      one = Constant <value = int64[1] {1}> ()
      two = Constant <value = int64[1] {2}> ()
      three = Constant <value = int64[1] {3}> ()
      rest = Constant <value = int64[1] {-1}> ()
      unit = Constant <value = float {1}> ()
      as_pairs = Constant <value = int64[5] {0, 0, 0, -1, 2}> ()
      as_rows = Constant <value = int64[4] {0, 0, 0, -1}> ()
      sizes = Cast <to = 7> (shapes)
      levels = Shape <end = 1> (shapes)
      wide_value = Cast <to = 1> (value)
      planes = Transpose <perm = [0, 2, 3, 1]> (wide_value)
      head_shape = Shape <end = 3> (planes)
      channels = Shape <start = 3> (value)
      queries = Shape <start = 1, end = 2> (locations)
      wide_locations = Cast <to = 1> (locations)
      places = Reshape (wide_locations, as_pairs)
      all_points = Shape <start = 3, end = 4> (places)
      wide_weights = Cast <to = 1> (weights)
      rows = Reshape (wide_weights, as_rows))";
  if (op.has_starts) {
    body += " wide_starts = Cast <to = 7> (starts) firsts = Reshape (wide_starts, rest)";
  }
  if (op.has_reference()) {
    body += R"(
      nought = Constant <value = int64 {0}> ()
      step = Constant <value = int64 {1}> ()
      swap = Constant <value = int64[2] {1, 0}> ()
      as_origins = Constant <value = int64[5] {0, 0, 1, -1, 2}> ()
      wide_reference = Cast <to = 1> (reference)
      origins = Reshape (wide_reference, as_origins)
      references = Shape <start = 3, end = 4> (origins))";
  }
  std::vector<std::string> samples;
  for (int level = 0; level < levels; ++level) {
    body += level_text(op, level);
    samples.push_back(fmt::format("sampled{}", level));
  }
  body += fmt::format(R"(
      samples = Concat <axis = 3> ({})
      sample_shape = Concat <axis = 0> (head_shape, queries, all_points)
      by_image = Reshape (samples, sample_shape)
      shares = {} (rows)
      by_head = Transpose <perm = [0, 2, 1, 3]> (shares)
      for_channels = Unsqueeze (by_head, two)
      terms = Mul (by_image, for_channels)
      sums = ReduceSum <keepdims = 0> (terms, rest)
      by_query = Transpose <perm = [0, 3, 1, 2]> (sums)
      as_output = Constant <value_ints = [0, 0, {}-1]> ()
      wide_output = Reshape (by_query, as_output)
      output = CastLike (wide_output, value))",
                      fmt::join(samples, ", "), op.softmax ? "Softmax" : "Identity", op.merge_heads ? "" : "0, ");
  return op::parse_function(opset,
                            fmt::format("(value, shapes, {}{}locations, weights) => (output)",
                                        op.has_starts ? "starts, " : "", op.has_reference() ? "reference, " : ""),
                            body);
}

/// The batch, the texels beyond one for each level, the queries, and where the model leaves them open, the heads, their
/// channels, and the points of a level. Without queries there is one for each texel, as in an encoder.
std::vector<Extents> AttentionNode::sample_extents(const std::vector<Type>& inputs) const {
  const int64_t items = inputs[0].element() == Proto::FLOAT ? 1400 : 2800;  // Enough for large blocks, which order them
  const int64_t heads = std::max<int64_t>(known_extent_or(inputs[0], 2, 2), 1);
  return {{2, 83, 5, 2, 8, 3},
          {3, 84, 6, 2, 8, 3},
          {1, 0, 1, 1, 1, 1},
          {2, 50, 37, 3, 7, 5},
          {1, std::max<int64_t>(items / heads, 600), 0, 2, 32, 4}};
}

std::vector<Array> AttentionNode::sample(const std::vector<Type>& inputs, const op::Recipe& recipe,
                                         std::mt19937& random) const {
  const Type& places = inputs[op.locations_input()];
  const Type& weights = inputs[op.weights_input()];
  const int64_t levels = known_extent_or(inputs[1], 0,
                                         !op.points.empty()    ? std::ssize(op.points)
                                         : weights.rank() == 5 ? known_extent_or(weights, 3, 1)
                                                               : 1);
  const int64_t points = op.points.empty() ? volume_or(weights, 3, recipe.extents[5] * levels)
                                           : std::accumulate(op.points.begin(), op.points.end(), 0);
  const int64_t batch = recipe.extent(0, inputs[0], 0);
  const int64_t few = recipe.extents[1] + levels;
  const int64_t texels = recipe.is_declared ? known_extent_or(inputs[0], 1, few) : few;
  const int64_t queries = recipe.extents[2] == 0 ? texels : recipe.extent(2, places, 1);
  const int64_t heads = known_extent_or(inputs[0], 2, known_extent_or(places, 2, recipe.extents[3]));
  const int64_t channels = known_extent_or(inputs[0], 3, recipe.extents[4]);

  const Extents shapes = pyramid(levels, texels);
  std::vector<Array> arrays = {op::random_array(inputs[0], {batch, texels, heads, channels}, 2 * recipe.scale, random),
                               op::index_array(inputs[1], {levels, 2}, shapes, Proto::INT64)};
  if (op.has_starts) {
    Extents starts;
    std::ranges::transform(planes_of(values_of(arrays[1]), {}), std::back_inserter(starts), &Plane::start);
    arrays.push_back(op::index_array(inputs[2], {levels}, starts, Proto::INT64));
  }
  const auto coordinates = [&](const Type& type, const Extents& extents, double centre, double reach) {
    Array array = op::random_array(type, extents, reach, random);
    for (int64_t index = 0, count = array.size(); index < count; ++index) {
      array.set(index, centre + array.get(index));
    }
    return array;
  };
  if (op.has_reference()) {
    const Type& reference = inputs[op.reference_input()];
    arrays.push_back(coordinates(reference, {batch, queries, 1, volume_or(reference, 2, 2)}, 0.5, 0.5));
  }
  const bool is_unit = op.locations == Locations::kUnit;
  arrays.push_back(coordinates(places, {batch, queries, heads, points, 2}, is_unit ? 0.5 : 0, is_unit ? 0.6 : 1.2));
  const double share = 1.0 / static_cast<double>(std::max<int64_t>(points, 1));
  arrays.push_back(coordinates(weights, {batch, queries, heads, points}, share, op.softmax ? 3 : share));
  return arrays;
}

bool AttentionNode::undefined_for(const std::vector<Array>& inputs) const {
  constexpr double kFarthest = 1e3;
  return reject_values(inputs) || op::has_value_beyond(inputs[op.reference_input()], kFarthest) ||
         op::has_value_beyond(inputs[op.locations_input()], kFarthest);
}

std::optional<std::string> AttentionNode::reject_values(const std::vector<Array>& inputs) const {
  const std::vector<Plane> planes = planes_in(op, inputs);
  for (size_t level = 0; level < planes.size(); ++level) {
    if (const Plane& plane = planes[level]; !plane.lies_within(static_cast<double>(inputs[0].extents[1]))) {
      return fmt::format("each level must lie within the value's {} texels, but level {} is {}x{} from texel {}",
                         inputs[0].extents[1], level, plane.height, plane.width, plane.start);
    }
  }
  return std::nullopt;
}

std::vector<Array> AttentionNode::reference(const std::vector<Array>& inputs) const {
  std::vector<Input> tensors(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    tensors[index].shape = op::shape_of(inputs[index].extents);
  }
  Problem problem;
  op::check_status(op.describe(tensors, problem));
  const auto values_if = [&](bool has, int input) { return has ? values_of(inputs[input]) : std::vector<double>(); };
  const Values values{values_of(inputs[0]),
                      values_of(inputs[1]),
                      values_if(op.has_starts, 2),
                      values_if(op.has_reference(), op.reference_input()),
                      values_of(inputs[op.locations_input()]),
                      values_of(inputs[op.weights_input()])};
  return {op::array_of(op.merge_heads
                           ? Extents{problem.batch, problem.queries, int64_t{problem.heads} * problem.channels}
                           : Extents{problem.batch, problem.queries, problem.heads, problem.channels},
                       reference_attention(problem, values))};
}

}  // namespace plugsmith::deform_attention

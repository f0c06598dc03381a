// Multi-scale deformable attention: one GridSample for each level, and a weighted sum over all their points.
#include <onnx/defs/attr_proto_util.h>

#include "deform_attention/tool/node.h"

namespace plugsmith::deform_attention {
namespace {

using model::Extents;
using plan::Binding;
using plan::Candidate;

int64_t first_known(const Extents& candidates) {
  return *std::ranges::find_if(candidates, [](int64_t extent) { return extent >= 0; });
}

/// Gives the sources their extents in the trial: the model's where it has them, and else any that fit together. The
/// value is [N,S,M,D] or [N,S,M*D], and the points have two axes, or one for all levels. Gives M.
int64_t assume_sources(const Binding& binding, const Extents& plane, const Extents& sizes, Candidate& candidate) {
  const auto declared = [&](const char* source) { return candidate.type(binding.sources.at(source).tensor).extents(); };
  const auto assume = [&](const char* source, Extents known, const Extents& guesses) {
    std::ranges::transform(known, guesses, known.begin(), [](int64_t a, int64_t b) { return first_known({a, b}); });
    candidate.assume(binding.sources.at(source).tensor, known);
  };
  Extents v = declared("value");
  const Extents p = declared("locations");
  const Extents w = declared("weights");
  const int64_t levels = std::ssize(sizes) / 2;
  int64_t texels = 0;
  for (int64_t level = 0; level < levels; ++level) {
    texels += sizes[2 * level] * sizes[2 * level + 1];
  }
  const int64_t batch = first_known({v[0], p[0], w[0], candidate.guess(2)});
  const int64_t queries = first_known({p[1], w[1], texels});
  const int64_t heads = std::max<int64_t>(first_known({p[2], w[2], v.size() == 4 ? v[2] : -1, 3}), 1);
  const int64_t channels = first_known({plane[1], 7});
  const int64_t each = first_known({p.size() == 6 ? p[4] : -1, w.size() == 5 ? w[4] : -1, 4});
  const int64_t points = first_known({p.size() == 5 ? p[3] : -1, w.size() == 4 ? w[3] : -1, levels * each});
  v[1] = plane[2] >= 0 ? v[1] : texels;  // The sizes may be made up.
  assume("value", v, {batch, texels, v.size() == 4 ? heads : heads * channels, channels});
  assume("locations", p,
         {batch, queries, heads, p.size() == 6 ? levels : points, p.size() == 6 ? points / levels : 2, 2});
  assume("weights", w, {batch, queries, heads, w.size() == 5 ? levels : points, points / levels});
  candidate.assume_axis(0, batch);
  candidate.assume_axis(1, queries);
  return heads;
}

/// From [N,Q,M,D] to what the ReduceSum itself gives, [N*M,D,Q].
std::string add_planar_sums(const std::string& result, const onnx::NodeProto& sum, Candidate& candidate) {
  const std::string moved = candidate.add("Transpose", {result}, {onnx::MakeAttribute("perm", Extents{0, 2, 3, 1})});
  std::vector<std::string> shape = {candidate.add_integers({-1}),
                                    candidate.add("Shape", {moved}, {onnx::MakeAttribute("start", int64_t{2})})};
  if (model::int_attribute(sum, "keepdims", 1) != 0) {
    shape.push_back(candidate.add_integers({1}));
  }
  return candidate.add("Reshape", {moved, candidate.add("Concat", shape, {onnx::MakeAttribute("axis", int64_t{0})})});
}

std::optional<std::string> propose_attention(const Binding& binding, Candidate& candidate) {
  const auto rank = [&](const std::string& tensor) { return candidate.type(tensor).rank().value_or(0); };
  const std::string& value = binding.sources.at("value").tensor;
  const auto& [locations, scalings] = binding.sources.at("locations");
  const auto& [weights, softmaxes] = binding.sources.at("weights");
  const std::vector<const onnx::NodeProto*>& samples = binding.nodes.at("GridSample");
  std::vector<std::string> planes;
  for (const onnx::NodeProto* sample : samples) {
    planes.push_back(sample->input(0));
  }
  const std::optional<std::string> shapes = candidate.add_extents(planes, {2, 3});
  if (!shapes || rank(value) < 3 || rank(value) > 4 || rank(locations) < 5 || rank(locations) > 6 ||
      rank(weights) < 4 || rank(weights) > 5) {
    return std::nullopt;
  }
  const int64_t heads =
      assume_sources(binding, candidate.type(planes[0]).extents(), candidate.evaluate(*shapes), candidate);

  const onnx::NodeProto& sum = *binding.nodes.at("ReduceSum")[0];
  const bool is_bare = binding.output == sum.output(0);
  AttentionNode tuned;
  DeformAttention& op = tuned.op;
  op.locations = scalings > 0 ? Locations::kUnit : Locations::kGrid;
  op.softmax = softmaxes > 0;
  op.has_starts = false;
  op.merge_heads = !is_bare && rank(binding.output) == 3;
  for (size_t level = 0; rank(locations) == 5 && level < samples.size(); ++level) {
    const Extents grid = candidate.measure(samples[level]->input(1));
    op.points.push_back(grid.size() == 4 ? static_cast<int32_t>(grid[2]) : 0);
  }
  if (std::ranges::adjacent_find(op.points, std::not_equal_to()) == op.points.end()) {
    op.points.clear();
  }
  const std::string by_head =
      rank(value) == 4 ? value : candidate.add("Reshape", {value, candidate.add_integers({0, 0, heads, -1})});
  // TorchScript folds a linspace in float64, and all that follows from it then has that type.
  const bool is_wide = candidate.type(locations).element() == onnx::TensorProto::DOUBLE;
  const std::string places =
      is_wide ? candidate.add("Cast", {locations}, {onnx::MakeAttribute("to", int64_t{onnx::TensorProto::FLOAT})})
              : locations;
  const std::string result = candidate.add_plugin(tuned, {by_head, *shapes, places, weights});
  return is_bare ? add_planar_sums(result, sum, candidate) : result;
}

}  // namespace

plan::Pattern exported_pattern() {
  return {"deformable attention",
          {"ReduceSum",
           {{"Mul",
             {{"GridSample", {{"value"}, {"locations", {}, {"Add", "Div", "Mul", "Sub"}}}},
              {"weights", {}, {"Softmax"}}}}}},
          propose_attention};
}

}  // namespace plugsmith::deform_attention

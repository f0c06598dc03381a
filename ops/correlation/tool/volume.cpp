#include "correlation/tool/volume.h"

#include "correlation/tool/reference.h"
#include "operator/tuned_support.h"

namespace plugsmith::correlation {
namespace {

using model::Array;
using model::Extents;
using model::Type;

template <bool IsSwapped>
std::optional<std::string> propose_volume(const plan::Binding& binding, plan::Candidate& candidate) {
  const std::vector<std::string> features = {binding.sources.at(IsSwapped ? "second" : "first").tensor,
                                             binding.sources.at(IsSwapped ? "first" : "second").tensor};
  const int disparities = binding.nodes.at("Concat")[0]->input_size();
  Extents extents = candidate.type(features[0]).extents();
  if (extents.size() != 4 || extents[1] <= 0 || candidate.type(features[1]).rank() != 4 ||
      candidate.type(binding.output).rank() != 5) {
    return std::nullopt;
  }
  const Extents guesses = {candidate.guess(2), 0, candidate.guess(3), candidate.guess(2 * disparities + 1)};
  std::ranges::transform(extents, guesses, extents.begin(),
                         [](int64_t own, int64_t guess) { return own >= 0 ? own : guess; });
  std::ranges::for_each(features, [&](const std::string& one) { candidate.assume(one, extents); });

  VolumeNode tuned;
  tuned.op.groups = static_cast<int32_t>(candidate.measure(binding.output).at(1));
  tuned.op.disparities = disparities;
  tuned.op.normalizes = false;
  tuned.op.averages = binding.nodes.contains("ReduceMean");
  return tuned.op.validate().ok() ? std::optional(candidate.add_plugin(tuned, features)) : std::nullopt;
}

}  // namespace

std::optional<onnx::FunctionProto> VolumeNode::definition(int opset, const std::vector<Type>& /*inputs*/) const {
  if (op.normalizes || opset < 15) {
    return std::nullopt;
  }
  const char* reduction = !op.averages ? "ReduceSum <keepdims = 0> (products, third)"
                          : opset < 18 ? "ReduceMean <keepdims = 0, axes = [2]> (products)"
                                       : "ReduceMean <keepdims = 0> (products, third)";
  return op::parse_function(opset, "(left, right) => (volume)",
                            fmt::format(R"(
      zero = Constant <value = int64 {{0}}> ()
      one = Constant <value = int64 {{1}}> ()
      three = Constant <value = int64 {{3}}> ()
      second = Constant <value = int64[1] {{1}}> ()
      third = Constant <value = int64[1] {{2}}> ()
      fifth = Constant <value = int64[1] {{4}}> ()
      disparities = Constant <value = int64 {{{1}}}> ()
      groups = Constant <value = int64[1] {{{0}}}> ()
      nothing = Constant <value = float {{0}}> ()
      shape = Shape (left)
      width = Gather (shape, three)
      batch = Shape <end = 1> (left)
      channels = Gather (shape, second)
      each = Div (channels, groups)
      plane = Shape <start = 2> (left)
      grouped = Concat <axis = 0> (batch, groups, each, plane)
      columns = Range (zero, width, one)
      steps = Range (zero, disparities, one)
      shifts = Unsqueeze (steps, second)
      sources = Sub (columns, shifts)
      is_outside = Less (sources, zero)
      clamped = Where (is_outside, zero, sources)
      wide_left = Cast <to = 1> (left)
      wide_right = Cast <to = 1> (right)
      lefts = Reshape (wide_left, grouped)
      rights = Reshape (wide_right, grouped)
      repeated = Unsqueeze (lefts, fifth)
      shifted = Gather <axis = 4> (rights, clamped)
      products = Mul (repeated, shifted)
      dots = {2}
      masked = Where (is_outside, nothing, dots)
      moved = Transpose <perm = [0, 1, 3, 2, 4]> (masked)
      volume = CastLike (moved, left))",
                                        op.groups, op.disparities, reduction));
}

/// The batch, the channels of a group, the height and the width.
std::vector<Extents> VolumeNode::sample_extents(const std::vector<Type>& /*inputs*/) const {
  return {{1, 3, 3, 13}, {2, 4, 2, 16}, {1, 1, 1, 1}, {1, 5, 5, 104}};
}

std::vector<Array> VolumeNode::sample(const std::vector<Type>& inputs, const op::Recipe& recipe,
                                      std::mt19937& random) const {
  op::Recipe whole = recipe;
  whole.extents[1] *= op.groups;
  Extents extents(4);
  for (int axis = 0; axis < 4; ++axis) {
    extents[axis] = whole.extent(axis, inputs[0], axis, inputs[1], axis);
  }
  return {op::random_array(inputs[0], extents, recipe.scale, random),
          op::random_array(inputs[1], extents, recipe.scale, random)};
}

std::vector<Array> VolumeNode::reference(const std::vector<Array>& inputs) const {
  const Extents& left = inputs[0].extents;
  return {op::array_of({left[0], op.groups, op.disparities, left[2], left[3]},
                       reference_volume(op, left, op::values_of(inputs[0]), op::values_of(inputs[1])))};
}

std::vector<plan::Pattern> volume_patterns() {
  std::vector<plan::Pattern> patterns;
  for (const char* reduction : {"ReduceMean", "ReduceSum"}) {
    const plan::PatternTree tree{"Concat", {{reduction, {{"Mul", {{"first"}, {"second"}}}}}}};
    patterns.push_back({"a group-wise volume", tree, propose_volume<false>});
    patterns.push_back({"a group-wise volume", tree, propose_volume<true>});
  }
  return patterns;
}

}  // namespace plugsmith::correlation

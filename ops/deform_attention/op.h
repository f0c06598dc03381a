// The plugin of this folder: its attributes, types and shapes. docs/attention.md describes it for users.
#pragma once

#include <numeric>
#include <vector>

#include "deform_attention/problem.h"
#include "plugsmith/operator.h"
#include "plugsmith/variants.h"

namespace plugsmith::deform_attention {

/// Multi-scale deformable attention. Its inputs are value [N,S,M,D], the levels' heights and widths [L,2], their
/// starts [L] if it has those, reference points [N,Q,...,2] for offsets, locations [N,Q,M,...,2] and weights
/// [N,Q,M,...].
struct DeformAttention : Operator {
  static constexpr const char* kName = "PlugsmithDeformAttention";

  Locations locations = Locations::kUnit;
  bool softmax = false;  ///< Whether to apply a softmax over all of a head's weights
  bool has_starts = true;
  bool merge_heads = false;     ///< The output is [N,Q,M*D], and not [N,Q,M,D].
  std::vector<int32_t> points;  ///< The points of each level, if they differ
  bool fp32_locations = false;  ///< Keeps a weakly typed network from lowering their precision along with the value's.

  std::vector<Attribute> attributes() {
    return {{"locations", Choice(&locations, {"unit", "grid", "offsets"})},
            {"softmax", &softmax},
            {"has_starts", &has_starts},
            {"merge_heads", &merge_heads},
            {"points", &points},
            {"fp32_locations", &fp32_locations}};
  }

  bool has_reference() const { return locations == Locations::kOffsets; }
  int reference_input() const { return has_starts ? 3 : 2; }
  int locations_input() const { return reference_input() + (has_reference() ? 1 : 0); }
  int weights_input() const { return locations_input() + 1; }

  Status validate() const {
    if (points.size() > kMostUnevenLevels ||
        std::any_of(points.begin(), points.end(), [](int32_t count) { return count < 0 || count > kMostPoints; })) {
      return Status::error("attribute \"points\" must have at most ", kMostUnevenLevels, " numbers from 0 to ",
                           kMostPoints);
    }
    return {};
  }

  /// Each index tensor is int32 or int64, and each of the others has the value's type or float32.
  std::vector<Signature> signatures() const {
    std::vector<Signature> all;
    for (const DataType type : compiled_types()) {
      for (int wide = 0; wide < 1 << weights_input(); ++wide) {
        Signature signature{{type}, {type}};
        bool is_wanted = true;
        for (int input = 1; input <= weights_input(); ++input) {
          const bool is_wide = (wide >> (input - 1) & 1) != 0;
          const bool is_index = input < reference_input();
          signature.inputs.push_back(is_index ? (is_wide ? DataType::kInt64 : DataType::kInt32)
                                              : (is_wide ? DataType::kFloat32 : type));
          is_wanted &=
              is_wide || is_index || (type != DataType::kFloat32 && !(fp32_locations && input == reference_input()));
        }
        if (is_wanted) {
          all.push_back(signature);
        }
      }
    }
    return all;
  }

  Status shapes(Shapes& shapes) const {
    PLUGSMITH_TRY(validate());
    const Shape& value = shapes.inputs[0];
    const Shape& levels = shapes.inputs[1];
    const Shape& places = shapes.inputs[locations_input()];
    if (value.rank() != 4 || levels.rank() != 2 || differ(levels[1], 2)) {
      return Status::error("the value must be [N,S,M,D] and the spatial shapes [L,2], but they are ", value.text(),
                           " and ", levels.text());
    }
    if (has_starts && differ(shapes.inputs[2].volume(), levels[0])) {
      return Status::error("there must be one start for each level, but the starts are ", shapes.inputs[2].text(),
                           " and the spatial shapes ", levels.text());
    }
    PLUGSMITH_TRY(check_points(value, levels[0], places, shapes.inputs[weights_input()]));
    if (const Shape& reference = shapes.inputs[reference_input()];
        has_reference() &&
        (reference.rank() < 3 || differ(reference[0], places[0]) || differ(reference[1], places[1]) ||
         differ(floor_mod(reference.volume(2), 2), 0) || differ(less(reference.volume(2), 2), 0))) {
      return Status::error("the reference points must be [N,Q,1,2R] for offsets of ", places.text(), ", but are ",
                           reference.text());
    }
    shapes.outputs[0] =
        merge_heads ? Shape{value[0], places[1], value[2] * value[3]} : Shape{value[0], places[1], value[2], value[3]};
    return {};
  }

  /// Fills in the problem, for inputs that `shapes` has accepted.
  Status describe(const std::vector<Input>& inputs, Problem& problem) const {
    const Input& value = inputs[0];
    const Input& weights = inputs[weights_input()];
    const int64_t references = has_reference() ? inputs[reference_input()].shape.volume(2).value() / 2 : 1;
    const int64_t items = value.extent(0) * weights.extent(1) * value.extent(2);
    if (std::max({value.extent(0) * value.extent(1), value.shape.volume(2).value() * 4, items, references * 8}) >
        INT32_MAX) {
      return Status::error("N*S and N*Q*M must be below 2^31 and M*D below 2^29, but the value is ", value.shape.text(),
                           " and the weights are ", weights.shape.text(), "; split the batch");
    }
    const auto narrow = [](int64_t extent) { return static_cast<int32_t>(extent); };
    problem.kind = locations;
    problem.softmax = softmax;
    problem.batch = narrow(value.extent(0));
    problem.texels = narrow(value.extent(1));
    problem.heads = narrow(value.extent(2));
    problem.channels = narrow(value.extent(3));
    problem.queries = narrow(weights.extent(1));
    problem.levels = narrow(inputs[1].extent(0));
    problem.points = narrow(weights.shape.volume(3).value());
    problem.references = narrow(references);
    problem.is_uneven = !points.empty();
    std::copy(points.begin(), points.end(), problem.level_points);
    problem.value = value.data;
    problem.shapes = untyped(inputs[1]);
    problem.starts = has_starts ? untyped(inputs[2]) : Untyped();
    problem.reference = has_reference() ? untyped(inputs[reference_input()]) : Untyped();
    problem.locations = untyped(inputs[locations_input()]);
    problem.weights = untyped(weights);
    return {};
  }

  Status enqueue(const Call& call) const {
    Problem problem;
    PLUGSMITH_TRY(describe(call.inputs, problem));
    problem.output = call.outputs[0].data;
    return with_compiled_type(call.inputs[0].type,
                              [&](auto element) { return run<decltype(element)>(problem, call.stream); });
  }

 private:
  Status check_points(const Shape& value, const Dim& levels, const Shape& places, const Shape& weights) const {
    if (places.rank() < 4 || weights.rank() < 4 || differ(places[0], value[0]) || differ(weights[0], value[0]) ||
        differ(places[1], weights[1]) || differ(places[2], value[2]) || differ(weights[2], value[2]) ||
        differ(places.volume(3), weights.volume(3) * 2) ||
        (places.rank() > 4 && differ(places[places.rank() - 1], 2))) {
      return Status::error("the locations must be [N,Q,M,L,P,2] and the weights [N,Q,M,L,P] for a value [N,S,M,D] of ",
                           value.text(), ", but they are ", places.text(), " and ", weights.text());
    }
    const Dim count = weights.volume(3);
    const bool fits = points.empty()
                          ? !differ(floor_mod(count, levels), 0) && !(weights.rank() == 5 && differ(weights[3], levels))
                          : !differ(levels, static_cast<int64_t>(points.size())) &&
                                !differ(count, std::accumulate(points.begin(), points.end(), 0));
    if (!fits) {
      return Status::error("the weights, ", weights.text(), ", must have ",
                           points.empty() ? "equally many points" : "as many points as attribute \"points\" says",
                           " for each of the ", Shape{levels}.text(), " levels");
    }
    if (count.known() && count.value() > kMostPoints) {
      return Status::error("a head can have ", kMostPoints, " points in all, but the weights are ", weights.text());
    }
    return {};
  }
};

}  // namespace plugsmith::deform_attention

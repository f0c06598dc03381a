// Inputs that a spec allows: making them up, and telling whether given ones are.
#include <map>

#include "base/text.h"
#include "operator/tuned_support.h"
#include "spec/node.h"

namespace plugsmith::spec {
namespace {

/// Dynamic extents take the values of a list in turn. No two are alike, so that a kernel which confuses axes is found
/// out.
const model::Extents kOddExtents = {2, 3, 7, 5, 11, 9};
const model::Extents kEvenExtents = {4, 8, 20, 36, 12, 6};

/// These are tried in turn after the first two, until the spec's formulas give every output a size.
const std::vector<model::Extents> kLargerOddExtents = {{2, 3, 19, 17, 23, 13}, {37, 41, 43, 47}};
const std::vector<model::Extents> kLargerEvenExtents = {{2, 4, 48, 64, 8, 6}, {64}};

/// The most elements of a tensor in a large sample. A reference may loop over them in Python.
constexpr int64_t kMostSampledElements = 10'000;

int64_t largest_volume(const Shapes& shapes) {
  int64_t largest = 0;
  for (const std::vector<Shape>* group : {&shapes.inputs, &shapes.outputs}) {
    for (const Shape& shape : *group) {
      largest = std::max(largest, shape.volume().value());
    }
  }
  return largest;
}

/// One value in eight is an end of the range, or 0 if that is within it.
double invent_real(double least, double most, std::mt19937& random) {
  switch (random() % 32) {
    case 0: return least;
    case 1: return most;
    case 2:
    case 3: return std::clamp(0.0, least, std::max(least, most));
    default: return least + (most - least) * std::uniform_real_distribution<double>()(random);
  }
}

/// A key that is equal for extents that should be: by the spec's name, else by the model's, else by the axis.
std::string extent_key(const Tensor& tensor, const model::Type& type, int axis) {
  if (tensor.has_any_rank || !tensor.shape[axis].formula.name.empty()) {
    return tensor.has_any_rank ? std::to_string(axis) : tensor.shape[axis].formula.name;
  }
  const std::string symbol = axis < type.rank().value_or(0) ? type.shape().dim(axis).dim_param() : "";
  return symbol.empty() || model::is_invented(symbol) ? std::to_string(axis) : "'" + symbol;
}

}  // namespace

std::vector<Shape> SpecNode::invent_shapes(const std::vector<model::Type>& inputs,
                                           const std::vector<int64_t>& extents) const {
  std::vector<Shape> shapes;
  std::map<std::string, int64_t> chosen;
  const auto key_of = [&](size_t index, int axis) {
    return extent_key(spec_->inputs[present_[index]], inputs[index], axis);
  };
  for (size_t index = 0; index < inputs.size(); ++index) {  // What the model fixes comes first.
    const Tensor& tensor = spec_->inputs[present_[index]];
    model::Extents own = inputs[index].extents();
    own.resize(tensor.has_any_rank ? std::min(inputs[index].rank().value_or(3), kMaxRank) : tensor.shape.size(), -1);
    Shape& shape = shapes.emplace_back();
    for (int axis = 0; axis < std::ssize(own); ++axis) {
      shape.push_back(own[axis]);
      if (own[axis] >= 0 && (tensor.has_any_rank || !tensor.shape[axis].formula.name.empty())) {
        chosen.try_emplace(key_of(index, axis), own[axis]);
      }
    }
  }
  for (size_t index = 0, next = 0; index < inputs.size(); ++index) {
    for (int axis = 0; axis < shapes[index].rank(); ++axis) {
      if (shapes[index][axis].value() < 0) {
        const auto [entry, is_new] = chosen.try_emplace(key_of(index, axis), extents[next % extents.size()]);
        shapes[index][axis] = entry->second;
        next += is_new ? 1 : 0;
      }
    }
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Shape rule = shape_of(spec_->inputs[present_[index]], shapes);
    for (int axis = 0; axis < rule.rank(); ++axis) {
      shapes[index][axis] = rule[axis].value() >= 0 ? rule[axis] : shapes[index][axis];
    }
  }
  return shapes;
}

std::pair<double, double> SpecNode::range_of(const Range& range, const std::vector<Shape>& inputs) const {
  const auto value = [&](const std::variant<Formula, double>& end) {
    return end.index() == 1 ? std::get<1>(end) : static_cast<double>(evaluate(std::get<0>(end), inputs).value());
  };
  return {value(range.least), value(range.most)};
}

std::optional<Shapes> SpecNode::shapes_for(const std::vector<model::Type>& inputs,
                                           const model::Extents& extents) const {
  Shapes rule;
  rule.inputs = invent_shapes(inputs, extents);
  rule.outputs.assign(spec_->output_count(), {});
  const auto is_empty = [](const Shape& shape) { return shape.volume().value() == 0; };
  if (!shapes(rule).ok() || std::ranges::any_of(rule.outputs, is_empty) || std::ranges::any_of(rule.inputs, is_empty)) {
    return std::nullopt;
  }
  return rule;
}

/// The two small lists; then all 1; and for each dynamic extent in turn 1, and as long as can be afforded.
std::vector<model::Extents> SpecNode::sample_extents(const std::vector<model::Type>& inputs) const {
  const std::vector<model::Type> own = present(inputs);
  std::vector<model::Extents> lists = {kOddExtents, kEvenExtents};
  const auto add_if_affordable = [&](const model::Extents& extents, int64_t most) {
    const std::optional<Shapes> rule = shapes_for(own, extents);
    if (rule && largest_volume(*rule) <= most) {
      lists.push_back(extents);
      return true;
    }
    return false;
  };
  add_if_affordable({1}, INT64_MAX);
  for (size_t role = 0; role < kOddExtents.size(); ++role) {
    model::Extents extents = kOddExtents;
    extents[role] = 1;
    add_if_affordable(extents, INT64_MAX);
    const std::optional<Shapes> small = shapes_for(own, extents);
    const int64_t most = std::max(kMostSampledElements, small ? 3 * largest_volume(*small) : 0);
    extents = {2, 1, 2, 2, 1, 1};
    for (const int64_t length : {4111, 1031, 263, 67, 35, 19}) {
      extents[role] = length;
      if (add_if_affordable(extents, most)) {
        break;
      }
    }
  }
  return lists;
}

std::vector<model::Array> SpecNode::sample(const std::vector<model::Type>& inputs, const op::Recipe& recipe,
                                           std::mt19937& random) const {
  const std::vector<model::Type> own = present(inputs);
  model::Extents chosen = recipe.extents;
  for (const model::Extents& larger : chosen == kEvenExtents ? kLargerEvenExtents : kLargerOddExtents) {
    chosen = shapes_for(own, chosen) ? chosen : larger;
  }
  const std::vector<Shape> invented = invent_shapes(own, chosen);
  const Combination* combination = find_combination(own);
  std::vector<model::Array> arrays;
  for (size_t index = 0; index < own.size(); ++index) {
    const Port& port = (combination != nullptr ? *combination : spec_->combinations[0])[present_[index]];
    const auto& range = spec_->inputs[present_[index]].range;
    const bool is_real = model::is_float(port.element);
    const bool is_index = port.element == onnx::TensorProto::INT32 || port.element == onnx::TensorProto::INT64;
    // An integer without a range may be an index, and 0 is the likeliest to be valid.
    auto [least, most] = range ? range_of(*range, invented) : std::pair(is_real ? -1.0 : 0.0, is_index ? 0.0 : 1.0);
    if (is_real && (!range || (recipe.scale < 1 && least <= 0 && most >= 0))) {
      least *= recipe.scale;
      most *= recipe.scale;
    }
    model::Extents extents;
    std::ranges::transform(invented[index], std::back_inserter(extents), &Dim::value);
    model::Array& array = arrays.emplace_back(model::Array::zeros(
        own[index].element() != onnx::TensorProto::UNDEFINED ? own[index].element() : model::element_of(port.carrier()),
        extents));
    for (int64_t offset = 0, count = array.size(); offset < count; ++offset) {
      const double chance = std::uniform_real_distribution<double>()(random);
      array.set(offset, is_real ? invent_real(least, most, random)
                                : std::floor(std::ceil(least) + (std::floor(most) + 1 - std::ceil(least)) * chance));
    }
  }
  return arrays;
}

std::optional<std::string> SpecNode::reject_values(const std::vector<model::Array>& inputs) const {
  Shapes rule;
  for (const model::Array& input : inputs) {
    rule.inputs.push_back(op::shape_of(input.extents));
  }
  rule.outputs.resize(spec_->output_count());
  if (const Status status = shapes(rule); !status.ok()) {
    return status.message();
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Tensor& tensor = spec_->inputs[present_[index]];
    if (!tensor.range) {
      continue;
    }
    const auto [least, most] = range_of(*tensor.range, rule.inputs);
    const double slack =
        model::is_float(inputs[index].element) ? std::max(std::abs(least), std::abs(most)) / 128 : 0;  // Rounding
    for (int64_t offset = 0, count = inputs[index].size(); offset < count; ++offset) {
      if (const double value = inputs[index].get(offset); value < least - slack || value > most + slack) {
        return fmt::format("by its spec ({}), {} has the range {}, here {} to {}, but element {} is {}", spec_->place,
                           quote(tensor.name), escape(tensor.range->text), least, most, offset, value);
      }
    }
  }
  return std::nullopt;
}

}  // namespace plugsmith::spec

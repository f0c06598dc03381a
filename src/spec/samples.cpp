// Inputs that a spec allows: making them up, and telling whether given ones are.
#include <map>

#include "base/text.h"
#include "model/tuned_support.h"
#include "spec/node.h"

namespace plugsmith::spec {
namespace {

/// Each list is tried in turn, until the spec's formulas give every output a size. No two axes are alike, so that a
/// kernel which confuses them is found out.
const std::vector<model::Extents> kOddExtents = {{2, 3, 7, 5, 11, 9}, {2, 3, 19, 17, 23, 13}, {37, 41, 43, 47}};
const std::vector<model::Extents> kEvenExtents = {{4, 8, 20, 36, 12, 6}, {2, 4, 48, 64, 8, 6}, {64}};

/// Equal for extents that should be: by the spec's name, else by the model's, else by the axis.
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

std::vector<model::Array> SpecNode::sample(const std::vector<model::Type>& inputs, bool full_size,
                                           std::mt19937& random) const {
  const std::vector<model::Type> own = present(inputs);
  Shapes rule;
  for (const model::Extents& extents : full_size ? kEvenExtents : kOddExtents) {
    rule.inputs = invent_shapes(own, extents);
    rule.outputs.assign(spec_->output_count(), {});
    if (shapes(rule).ok() &&
        std::ranges::none_of(rule.outputs, [](const Shape& shape) { return shape.volume().value() == 0; })) {
      break;
    }
  }
  const Combination* combination = find_combination(own);
  std::vector<model::Array> arrays;
  for (size_t index = 0; index < own.size(); ++index) {
    const Port& port = (combination != nullptr ? *combination : spec_->combinations[0])[present_[index]];
    const auto& range = spec_->inputs[present_[index]].range;
    const bool is_real = model::is_float(port.element);
    const bool is_index = port.element == onnx::TensorProto::INT32 || port.element == onnx::TensorProto::INT64;
    // An integer without a range may be an index, and 0 is the likeliest to be valid.
    const auto [least, most] =
        range ? range_of(*range, rule.inputs) : std::pair(is_real ? -1.0 : 0.0, is_index ? 0.0 : 1.0);
    model::Extents extents;
    std::ranges::transform(rule.inputs[index], std::back_inserter(extents), &Dim::value);
    model::Array& array = arrays.emplace_back(model::Array::zeros(
        own[index].element() != onnx::TensorProto::UNDEFINED ? own[index].element() : model::element_of(port.carrier()),
        extents));
    for (int64_t offset = 0, count = array.size(); offset < count; ++offset) {
      const double chance = std::uniform_real_distribution<double>()(random);
      array.set(offset, is_real ? least + (most - least) * chance
                                : std::floor(std::ceil(least) + (std::floor(most) + 1 - std::ceil(least)) * chance));
    }
  }
  return arrays;
}

std::optional<std::string> SpecNode::reject_values(const std::vector<model::Array>& inputs) const {
  Shapes rule;
  for (const model::Array& input : inputs) {
    rule.inputs.push_back(model::shape_of(input.extents));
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

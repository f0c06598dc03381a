#include "model/values.h"

#include <map>

#include "model/external.h"
#include "model/node.h"
#include "model/weights.h"

namespace plugsmith::model {
namespace {

using Proto = onnx::TensorProto;
using Entry = onnx::TensorShapeProto::Dimension;
using Number = std::optional<int64_t>;

constexpr int64_t kMostValues = 64;  // As many as one of TensorRT's shape tensors may have

bool is_followed(const Type& type) {
  const Element element = type.element();
  const Extents extents = type.extents();
  return (element == Proto::INT64 || element == Proto::INT32 || element == Proto::BOOL) && type.rank() &&
         std::ssize(extents) <= 2 &&
         std::ranges::all_of(extents, [](int64_t extent) { return extent >= 0 && extent <= kMostValues; }) &&
         volume(extents) <= kMostValues;
}

Number number_of(const Entry& entry) { return entry.has_dim_value() ? Number(entry.dim_value()) : std::nullopt; }

Entry entry_of(Number number) {
  Entry entry;
  if (number) {
    entry.set_dim_value(*number);
  }
  return entry;
}

/// Nothing if the result is undefined or overflows.
Number compute(const std::string& op, int64_t a, int64_t b) {
  int64_t result = 0;
  if (op == "Add" || op == "ReduceSum") {
    return __builtin_add_overflow(a, b, &result) ? std::nullopt : Number(result);
  }
  if (op == "Sub") {
    return __builtin_sub_overflow(a, b, &result) ? std::nullopt : Number(result);
  }
  if (op == "Mul" || op == "ReduceProd") {
    return __builtin_mul_overflow(a, b, &result) ? std::nullopt : Number(result);
  }
  if (op == "Div") {
    return b > 0 ? Number(a / b) : std::nullopt;
  }
  if (op == "Mod") {
    return b > 0 && a >= 0 ? Number(a % b) : std::nullopt;
  }
  const std::map<std::string_view, int64_t> results = {{"And", a != 0 && b != 0},
                                                       {"Equal", a == b},
                                                       {"Greater", a > b},
                                                       {"GreaterOrEqual", a >= b},
                                                       {"Less", a < b},
                                                       {"LessOrEqual", a <= b},
                                                       {"Max", std::max(a, b)},
                                                       {"Min", std::min(a, b)},
                                                       {"Or", a != 0 || b != 0},
                                                       {"ReduceMax", std::max(a, b)},
                                                       {"ReduceMin", std::min(a, b)},
                                                       {"Xor", (a != 0) != (b != 0)}};
  return results.at(op);
}

Entry combine_with_itself(const std::string& op, const Entry& symbol) {
  if (is_one_of(op, "Equal Greater GreaterOrEqual Less LessOrEqual Sub")) {
    return entry_of(compute(op, 0, 0));
  }
  return is_one_of(op, "Max Min") ? symbol : Entry();
}

/// A symbol stands for an extent, which is never negative.
Entry combine(const std::string& op, const Entry& a, const Entry& b) {
  const Number x = number_of(a);
  const Number y = number_of(b);
  if (x && y) {
    return entry_of(compute(op, *x, *y));
  }
  const bool multiplies = op == "Mul" || op == "ReduceProd";
  if (((op == "Add" || op == "Sub") && y == 0) || ((multiplies || op == "Div") && y == 1)) {
    return a;
  }
  if ((op == "Add" && x == 0) || (multiplies && x == 1)) {
    return b;
  }
  if ((op == "And" && (x == 0 || y == 0)) || (op == "Or" && (x == 1 || y == 1))) {
    return entry_of(op == "Or" ? 1 : 0);
  }
  if (is_one_of(op, "Equal Greater GreaterOrEqual Less LessOrEqual") &&
      ((a.has_dim_param() && y.value_or(0) < 0) || (b.has_dim_param() && x.value_or(0) < 0))) {
    return entry_of(compute(op, x.value_or(0), y.value_or(0)));
  }
  return a.has_dim_param() && a.dim_param() == b.dim_param() ? combine_with_itself(op, a) : Entry();
}

/// Gives the output's elements one by one.
class Evaluator {
 public:
  Evaluator(const onnx::NodeProto& node, const std::vector<PartialTensor>& inputs, const Type& output)
      : node_(node), op_(node.op_type()), inputs_(inputs), output_(output), extents_(output.extents()) {}

  /// It throws std::out_of_range for a malformed node.
  Entry at(int64_t offset) const {
    const Extents position = position_of(offset);
    if (is_one_of(op_, kReshaping)) {
      return flat(0, offset);
    }
    if (is_one_of(op_, "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Or Sub Xor")) {
      Entry result = element(0, position);
      for (size_t input = 1; input < inputs_.size(); ++input) {
        result = combine(op_, result, element(input, position));
      }
      return result;
    }
    if (is_one_of(op_, "ReduceMax ReduceMin ReduceProd ReduceSum")) {
      return reduce();
    }
    if (op_ == "Cast") {
      const Entry entry = flat(0, offset);
      return output_.element() == Proto::BOOL ? combine("Xor", entry, entry_of(0)) : entry;
    }
    if (op_ == "Not" || op_ == "Neg") {
      return combine("Sub", entry_of(op_ == "Not" ? 1 : 0), flat(0, offset));
    }
    if (op_ == "Where") {
      const Number condition = number_of(element(0, position));
      return condition ? element(*condition != 0 ? 1 : 2, position) : Entry();
    }
    if (op_ == "Range") {
      return combine("Add", flat(0, 0), combine("Mul", entry_of(offset), flat(2, 0)));
    }
    if (op_ == "ConstantOfShape") {
      const onnx::AttributeProto* value = find_attribute(node_, "value");
      const auto values = value != nullptr ? partial_values(value->t()) : std::nullopt;
      return values && values->dim_size() == 1 ? values->dim(0) : Entry();
    }
    if (op_ == "Shape" || op_ == "Size") {
      return measure(offset);
    }
    return move(position);
  }

 private:
  Extents position_of(int64_t offset) const {
    Extents position(extents_.size());
    for (size_t axis = extents_.size(); axis-- > 0; offset /= extents_[axis]) {
      position[axis] = offset % extents_[axis];
    }
    return position;
  }

  Entry flat(size_t input, int64_t offset) const {
    const PartialValues* values = input < inputs_.size() ? inputs_[input].values : nullptr;
    return values != nullptr && offset >= 0 && offset < values->dim_size() ? values->dim(static_cast<int>(offset))
                                                                           : Entry();
  }

  /// With broadcasting.
  Entry element(size_t input, const Extents& position) const {
    if (!is_followed(inputs_.at(input).type)) {
      return {};
    }
    const Extents own = inputs_[input].type.extents();
    int64_t offset = 0;
    for (size_t axis = 0; axis < own.size(); ++axis) {
      offset = offset * own[axis] + (own[axis] == 1 ? 0 : position.at(position.size() - own.size() + axis));
    }
    return flat(input, offset);
  }

  size_t axis_of(int64_t axis) const { return axis < 0 ? axis + inputs_.at(0).type.rank().value_or(0) : axis; }

  Entry measure(int64_t offset) const {
    const Type& type = inputs_.at(0).type;
    const auto extent = [&](int64_t axis) {
      const Entry& dim = type.shape().dim(static_cast<int>(axis));
      return number_of(dim).value_or(0) >= 0 ? dim : Entry();  // Some exporters write -1 for an unknown one.
    };
    if (!type.rank()) {
      return {};
    }
    if (op_ == "Shape") {
      const int64_t start = int_attribute(node_, "start", 0);
      const int64_t axis = std::max<int64_t>(start < 0 ? start + *type.rank() : start, 0) + offset;
      return axis < *type.rank() ? extent(axis) : Entry();
    }
    Entry size = entry_of(1);
    for (int axis = 0; axis < *type.rank(); ++axis) {
      size = combine("Mul", size, extent(axis));
    }
    return size;
  }

  Entry reduce() const {
    const PartialValues* values = inputs_.at(0).values;
    if (values == nullptr || volume(extents_) != 1) {
      return {};
    }
    Entry result = flat(0, 0);
    for (int index = 1; index < values->dim_size(); ++index) {
      result = combine(op_, result, values->dim(index));
    }
    return result;
  }

  /// For the operators that only pick an element.
  Entry move(Extents position) const {
    if (op_ == "Expand") {
      return element(0, position);
    }
    if (op_ == "Transpose") {
      const Extents order = ints_attribute(node_, "perm");
      if (order.empty() || order[0] != 0) {  // There are at most two axes.
        std::ranges::reverse(position);
      }
      return element(0, position);
    }
    if (op_ == "Concat") {
      const size_t axis = axis_of(int_attribute(node_, "axis", 0));
      size_t input = 0;
      for (; position.at(axis) >= inputs_.at(input).type.extents().at(axis); ++input) {
        position[axis] -= inputs_[input].type.extents()[axis];
      }
      return element(input, position);
    }
    if (op_ == "Gather" && inputs_.at(0).type.rank() == 1) {
      const Number index = number_of(element(1, position));
      return index ? flat(0, *index < 0 ? *index + inputs_[0].type.extents()[0] : *index) : Entry();
    }
    return op_ == "Slice" ? slice(std::move(position)) : Entry();
  }

  Entry slice(Extents position) const {
    const Extents source = inputs_.at(0).type.extents();
    const int64_t count = inputs_.size() > 1 ? inputs_[1].type.extents().at(0) : -1;
    for (int64_t index = 0; index < count; ++index) {
      const Number start = number_of(flat(1, index));
      const Number axis = has_input(node_, 3) ? number_of(flat(3, index)) : index;
      const Number step = has_input(node_, 4) ? number_of(flat(4, index)) : 1;
      if (!start || !axis || !step) {
        return {};
      }
      const int64_t extent = source.at(axis_of(*axis));
      int64_t& own = position.at(axis_of(*axis));
      own = std::max<int64_t>(std::min(*start < 0 ? *start + extent : *start, extent - 1), 0) + own * *step;
    }
    return count >= 0 ? element(0, position) : Entry();
  }

  const onnx::NodeProto& node_;
  const std::string& op_;
  const std::vector<PartialTensor>& inputs_;
  const Type& output_;
  Extents extents_;
};

}  // namespace

std::optional<PartialValues> partial_values(const onnx::TensorProto& tensor) {
  const onnx::TypeProto type = tensor_type(element_of(tensor), extents_of(tensor));
  if (!is_followed(Type(&type)) || is_external(tensor)) {
    return std::nullopt;
  }
  PartialValues values;
  try {
    for (const int64_t value : read_tensor(tensor, {}).integers()) {
      values.add_dim()->set_dim_value(value);
    }
  } catch (const Error&) {
    return std::nullopt;  // Whatever reads the tensor for its values reports that.
  }
  return values;
}

std::optional<Array> whole_values(const PartialValues& values, const Type& type) {
  if (!is_followed(type) || volume(type.extents()) != values.dim_size() ||
      !std::ranges::all_of(values.dim(), &Entry::has_dim_value)) {
    return std::nullopt;
  }
  std::vector<int64_t> numbers;
  std::ranges::transform(values.dim(), std::back_inserter(numbers), &Entry::dim_value);
  return integer_array(type.extents(), numbers, type.element());
}

std::optional<PartialValues> propagate_values(const onnx::NodeProto& node, const std::vector<PartialTensor>& inputs,
                                              const Type& output) {
  if (!is_followed(output)) {
    return std::nullopt;
  }
  if (node.op_type() == "Constant") {
    const auto tensor = find_attribute(node, "sparse_value") == nullptr ? values_of_constant(node) : std::nullopt;
    return tensor ? partial_values(*tensor) : std::nullopt;
  }
  const Evaluator evaluator(node, inputs, output);
  PartialValues values;
  try {
    for (int64_t offset = 0; offset < volume(output.extents()); ++offset) {
      Entry& entry = *values.add_dim() = evaluator.at(offset);
      if (output.element() == Proto::INT32 && entry.dim_value() != static_cast<int32_t>(entry.dim_value())) {
        entry.Clear();
      }
    }
  } catch (const std::exception&) {
    return std::nullopt;  // The node is malformed, which the plan reports.
  }
  return values;
}

}  // namespace plugsmith::model

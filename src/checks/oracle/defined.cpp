#include "checks/oracle/defined.h"

#include <cmath>
#include <map>

#include "base/text.h"
#include "checks/oracle/precise.h"
#include "model/graph.h"

namespace plugsmith::checks {
namespace {

using model::Array;
using Proto = onnx::TensorProto;

model::Element cast_target(const onnx::NodeProto& node) {
  return static_cast<model::Element>(model::int_attribute(node, "to", Proto::UNDEFINED));
}

bool casts_to_integers(const onnx::NodeProto& node) {
  return model::is_standard(node, "Cast") && !model::is_float(cast_target(node)) && cast_target(node) != Proto::BOOL;
}

bool is_power(const onnx::NodeProto& node) { return model::is_standard(node, "Pow") && node.input_size() == 2; }

bool overwrites(const onnx::NodeProto& node) {
  return node.op_type().starts_with("Scatter") && node.input_size() == 3 &&
         model::string_attribute(node, "reduction", "none") == "none";
}

/// The position of the input that indexes the first, if there is one. OneHot defines a result for any index.
std::optional<int> index_input(const onnx::NodeProto& node) {
  if (model::is_standard(node, "RoiAlign") && node.input_size() == 3) {
    return 2;
  }
  const bool indexes = is_one_of(node,
                                 "Gather GatherElements GatherND MaxUnpool NegativeLogLikelihoodLoss ReverseSequence "
                                 "Scatter ScatterElements ScatterND SoftmaxCrossEntropyLoss");
  return indexes && model::is_standard(node.domain()) ? std::optional(1) : std::nullopt;
}

/// Computes what one of a function's nodes is given, without running that node.
class Operands {
 public:
  Operands(const onnx::FunctionProto& function, int position, const std::vector<Array>& inputs, Python& python)
      : function_(function), position_(position), inputs_(inputs), python_(python) {}

  const onnx::NodeProto& node() const { return function_.node(position_); }

  std::optional<Array> values(int input) const {
    const Array* given = given_input(input);
    return given != nullptr ? *given : evaluate({model::make_node("Identity", {node().input(input)}, {kProbed})});
  }

  /// What the node gives if its first input is float64.
  std::optional<Array> result_in_float64() const {
    onnx::NodeProto wide = node();
    wide.set_input(0, "wide operand");
    wide.set_output(0, kProbed);
    return evaluate({model::make_cast(node().input(0), wide.input(0), Proto::DOUBLE), wide});
  }

  /// The extents of the tensor that its indices address.
  std::optional<model::Extents> indexed_extents() const {
    std::optional<Array> extents;
    if (node().op_type() == "MaxUnpool") {  // They are offsets into its output.
      onnx::NodeProto harmless = node();
      harmless.set_input(1, "zero indices");
      extents = evaluate({model::make_node("Sub", {node().input(1), node().input(1)}, {harmless.input(1)}), harmless,
                          model::make_node("Size", {node().output(0)}, {kProbed})});
    } else if (const Array* given = given_input(0)) {
      return given->extents;
    } else {
      extents = evaluate({model::make_node("Shape", {node().input(0)}, {kProbed})});
    }
    return extents ? std::optional(extents->integers()) : std::nullopt;
  }

 private:
  static constexpr const char* kProbed = "probed value";

  const Array* given_input(int input) const {
    const auto found = std::ranges::find(function_.input(), node().input(input));
    return found != function_.input().end() ? &inputs_[found - function_.input().begin()] : nullptr;
  }

  std::optional<Array> evaluate(const std::vector<onnx::NodeProto>& last) const {
    onnx::FunctionProto probe = function_;
    probe.mutable_node()->DeleteSubrange(position_, probe.node_size() - position_);
    probe.mutable_node()->Add(last.begin(), last.end());
    probe.clear_output();
    probe.add_output(kProbed);
    const auto outputs = first_answer(onnx_oracles(forms_of(probe, inputs_), inputs_, python_));
    return outputs ? std::optional(outputs->front()) : std::nullopt;
  }

  const onnx::FunctionProto& function_;
  int position_;
  const std::vector<Array>& inputs_;
  Python& python_;
};

/// The least and the greatest value of the index at that offset, into a tensor of these extents.
std::pair<int64_t, int64_t> index_range(const onnx::NodeProto& node, const model::Extents& extents,
                                        const Array& indices, int64_t offset) {
  const auto length = [&](int64_t axis) {
    axis += axis < 0 ? std::ssize(extents) : 0;
    return axis >= 0 && axis < std::ssize(extents) ? extents[axis] : INT64_MAX;  // The oracle refuses such an axis.
  };
  const std::string& op = node.op_type();
  if (op == "ReverseSequence") {
    return {0, length(model::int_attribute(node, "time_axis", 0))};
  }
  if (op == "MaxUnpool" || op == "RoiAlign" || op.ends_with("Loss")) {
    return {0, length(op.ends_with("Loss") ? 1 : 0) - 1};
  }
  const int64_t axis = op.ends_with("ND") && indices.rank() > 0
                           ? model::int_attribute(node, "batch_dims", 0) + offset % indices.extents.back()
                           : model::int_attribute(node, "axis", 0);
  return {-length(axis), length(axis) - 1};
}

std::optional<std::string> find_stray_index(const Operands& operands) {
  const onnx::NodeProto& node = operands.node();
  const std::optional<int> input = index_input(node);
  const std::optional<Array> indices = input ? operands.values(*input) : std::nullopt;
  const std::optional<model::Extents> extents = indices ? operands.indexed_extents() : std::nullopt;
  const onnx::AttributeProto* ignored = model::find_attribute(node, "ignore_index");
  for (int64_t offset = 0, count = extents ? indices->size() : 0; offset < count; ++offset) {
    const auto [least, most] = index_range(node, *extents, *indices, offset);
    const int64_t index = indices->integer(offset);
    if ((index < least || index > most) && (ignored == nullptr || ignored->i() != index)) {
      return fmt::format("an index must be from {} to {}, but element {} of {} is {}", least, most, offset,
                         quote(node.input(*input)), index);
    }
  }
  return std::nullopt;
}

bool can_be_cast(const Array& values, model::Element to) {
  const bool is_signed = model::name_of(to).starts_with("int");
  const double end = std::ldexp(1.0, 8 * static_cast<int>(model::size_of(to)) - (is_signed ? 1 : 0));
  for (int64_t index = 0, count = model::is_float(values.element) ? values.size() : 0; index < count; ++index) {
    if (const double whole = std::trunc(values.get(index));
        std::isnan(whole) || whole >= end || whole < (is_signed ? -end : 0)) {
      return false;
    }
  }
  return true;
}

/// Whether the node is a Pow of integers whose result their type cannot hold.
bool is_power_too_large(const Operands& operands) {
  const std::optional<Array> base = is_power(operands.node()) ? operands.values(0) : std::nullopt;
  if (!base || model::is_float(base->element)) {
    return false;
  }
  const std::optional<Array> power = operands.result_in_float64();
  return power && !can_be_cast(*power, base->element);
}

bool writes_one_value_to_a_place(const onnx::NodeProto& node, const Array& indices, const Array& updates) {
  if (indices.rank() == 0 || indices.size() == 0) {
    return true;
  }
  const bool has_tuples = node.op_type() == "ScatterND";
  const int64_t axis = (model::int_attribute(node, "axis", 0) + indices.rank()) % indices.rank();
  const int64_t stride = model::volume({indices.extents.begin() + axis + 1, indices.extents.end()});
  const int64_t length = has_tuples ? indices.extents.back() : 1;
  const int64_t count = indices.size() / length;
  const size_t bytes = updates.bytes.size() / count;
  std::map<model::Extents, std::string_view> written;
  for (int64_t update = 0; update < count; ++update) {
    model::Extents place;
    if (!has_tuples) {
      place = {update / stride / indices.extents[axis], update % stride};
    }
    for (int64_t part = 0; part < length; ++part) {
      place.push_back(indices.integer(update * length + part));
    }
    const std::string_view value = std::string_view(updates.bytes).substr(update * bytes, bytes);
    if (written.try_emplace(std::move(place), value).first->second != value) {
      return false;
    }
  }
  return true;
}

}  // namespace

bool takes_indices(const onnx::FunctionProto& function) {
  return std::ranges::any_of(function.node(), [](const auto& node) { return index_input(node).has_value(); });
}

bool may_be_undefined(const onnx::FunctionProto& function) {
  const auto is_integer = [](const auto& value) { return is_index_type(model::Type(&value.type()).element()); };
  return takes_indices(function) || std::ranges::any_of(function.node(), casts_to_integers) ||
         (std::ranges::any_of(function.value_info(), is_integer) && std::ranges::any_of(function.node(), is_power));
}

bool has_defined_result(const onnx::FunctionProto& function, const Sample& inputs, Python& python) {
  for (int position = 0, count = may_be_undefined(function) ? function.node_size() : 0; position < count; ++position) {
    const Operands operands(function, position, inputs, python);
    const onnx::NodeProto& node = operands.node();
    const std::optional<Array> cast = casts_to_integers(node) ? operands.values(0) : std::nullopt;
    if ((cast && !can_be_cast(*cast, cast_target(node))) || is_power_too_large(operands) ||
        find_stray_index(operands)) {
      return false;
    }
    const std::optional<Array> indices = overwrites(node) ? operands.values(1) : std::nullopt;
    const std::optional<Array> updates = indices ? operands.values(2) : std::nullopt;
    if (updates && !writes_one_value_to_a_place(node, *indices, *updates)) {
      return false;
    }
  }
  return true;
}

void check_index_ranges(const onnx::FunctionProto& function, const Sample& inputs, Python& python) {
  for (int position = 0; position < function.node_size(); ++position) {
    if (const std::optional<std::string> stray = find_stray_index({function, position, inputs, python})) {
      throw model::error_at(function.node(position), "{}; correct the inputs", *stray);
    }
  }
}

void check_integers(const onnx::FunctionProto& function, Sample inputs, Python& python) {
  const std::vector<Oracle> oracles = onnx_oracles(forms_of(function, inputs), inputs, python);
  if (first_answer(oracles)) {
    return;
  }
  for (const int64_t plain : {1, 0}) {
    for (Array& input : inputs) {
      if (is_index_type(input.element)) {
        input = model::integer_array(input.extents, model::Extents(input.size(), plain), input.element);
      }
    }
    if (oracles.front().outputs()) {
      throw model::error_at(
          *function.node().rbegin(),
          "ONNX Runtime refuses the integers that reach it, although it takes others of the same "
          "shapes; look for an index, a length or a count that is out of range, and correct the inputs");
    }
  }
}

}  // namespace plugsmith::checks

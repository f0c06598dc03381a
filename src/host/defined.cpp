#include "host/defined.h"

#include <cmath>
#include <map>

#include "model/editor.h"

namespace plugsmith::host {
namespace {

using model::Array;
using Proto = onnx::TensorProto;

model::Element cast_target(const onnx::NodeProto& node) {
  return static_cast<model::Element>(model::int_attribute(node, "to", Proto::UNDEFINED));
}

/// The inputs on whose values it depends whether the node's result is defined.
std::vector<int> critical_inputs(const onnx::NodeProto& node) {
  if (model::is_standard(node, "Cast") && !model::is_float(cast_target(node)) && cast_target(node) != Proto::BOOL) {
    return {0};
  }
  if (node.op_type().starts_with("Scatter") && node.input_size() == 3 &&
      model::string_attribute(node, "reduction", "none") == "none") {
    return {1, 2};
  }
  return {};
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

bool may_be_undefined(const Original& original) {
  return original.tuned == nullptr &&
         original.has_node([](const auto& node) { return !critical_inputs(node).empty(); });
}

bool is_defined(const Original& original, const std::vector<Array>& inputs, Python& python) {
  if (!may_be_undefined(original)) {
    return true;
  }
  onnx::FunctionProto probe = *original.function;
  probe.clear_output();
  for (const onnx::NodeProto& node : original.function->node()) {
    for (const int input : critical_inputs(node)) {
      const std::string name = fmt::format("{} input {}", node.output(0), input);
      *probe.add_node() = model::make_node("Identity", {node.input(input)}, {*probe.add_output() = name});
    }
  }
  const std::vector<Array> own = original.own_inputs(inputs);
  const auto values = foreign_oracles({&probe, nullptr}, own, python).front().outputs();
  if (!values) {
    return true;
  }
  auto value = values->begin();
  for (const onnx::NodeProto& node : original.function->node()) {
    const auto count = std::ssize(critical_inputs(node));
    if ((count == 1 && !can_be_cast(value[0], cast_target(node))) ||
        (count == 2 && !writes_one_value_to_a_place(node, value[0], value[1]))) {
      return false;
    }
    value += count;
  }
  return true;
}

}  // namespace plugsmith::host

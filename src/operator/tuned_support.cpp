#include "operator/tuned_support.h"

#include <onnx/defs/parser.h>

#include "base/text.h"
#include "model/node.h"
#include "operator/plugin_node.h"

namespace plugsmith::op {

void check_attribute_names(const onnx::NodeProto& node, const std::vector<std::string>& known) {
  for (const auto& attribute : node.attribute()) {
    const std::string& name = attribute.name();
    if (!is_key_attribute(name) && std::ranges::find(known, name) == known.end()) {
      throw model::error_at(node, "expected {}, but it has {}; check the export",
                            known.empty() ? "no attributes" : "the attributes " + quote_all(known), quote(name));
    }
  }
}

void check_arity(const onnx::NodeProto& node, int inputs, int outputs, int optional_inputs, int optional_outputs) {
  const auto fits = [](const auto& names, int least, int most) {
    return names.size() >= least && names.size() <= most &&
           std::none_of(names.begin(), names.begin() + least, [](const std::string& name) { return name.empty(); });
  };
  const auto range = [](int least, int more) {
    return more == 0 ? std::to_string(least) : fmt::format("{} to {}", least, least + more);
  };
  const int most_outputs = node.domain() == model::kPluginDomain ? node.output_size() : outputs + optional_outputs;
  if (!fits(node.input(), inputs, inputs + optional_inputs) || !fits(node.output(), outputs, most_outputs)) {
    throw model::error_at(node, "expected {} named inputs and {} output{}, but it has {} and {}; check the export",
                          range(inputs, optional_inputs), range(outputs, optional_outputs),
                          outputs + optional_outputs == 1 ? "" : "s", node.input_size(), node.output_size());
  }
}

void check_status(const onnx::NodeProto& node, const Status& status) {
  if (!status.ok()) {
    throw model::error_at(node, "{}; correct it in the export", status.message());
  }
}

void check_status(const Status& status) {
  if (!status.ok()) {
    throw Error("{}", status.message());
  }
}

int32_t int32_attribute(const onnx::NodeProto& node, const std::string& name, int32_t fallback) {
  const int64_t value = model::int_attribute(node, name, fallback);
  if (!std::in_range<int32_t>(value)) {
    throw model::error_at(node, "attribute {} must fit in 32 bits, but is {}; correct it in the export", quote(name),
                          value);
  }
  return static_cast<int32_t>(value);
}

bool flag_attribute(const onnx::NodeProto& node, const std::string& name, bool fallback) {
  const int64_t value = model::int_attribute(node, name, fallback ? 1 : 0);
  if (value != 0 && value != 1) {
    throw model::error_at(node, "attribute {} must be 0 or 1, but is {}; correct it in the export", quote(name), value);
  }
  return value == 1;
}

int choice_attribute(const onnx::NodeProto& node, const std::string& name, const std::vector<std::string>& names) {
  const std::string value = model::string_attribute(node, name, names.front());
  const auto found = std::ranges::find(names, value);
  if (found == names.end()) {
    throw model::error_at(node, "attribute {} must be one of {}, but is {}; correct it in the export", quote(name),
                          quote_all(names), quote(value));
  }
  return static_cast<int>(found - names.begin());
}

int64_t known_extent_or(const Type& type, int axis, int64_t fallback) {
  const Extents extents = type.extents();
  return axis < std::ssize(extents) && extents[axis] >= 0 ? extents[axis] : fallback;
}

onnx::TypeProto with_extent_of(onnx::TypeProto type, int axis, const Type& source, int source_axis) {
  if (source_axis < source.rank().value_or(0)) {
    *type.mutable_tensor_type()->mutable_shape()->mutable_dim(axis) = source.shape().dim(source_axis);
  }
  return type;
}

Array random_array(const Type& type, const Extents& extents, double reach, std::mt19937& random) {
  Array array = Array::zeros(model::is_float(type.element()) ? type.element() : onnx::TensorProto::FLOAT, extents);
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (int64_t index = 0, count = array.size(); index < count; ++index) {
    const double value = uniform(random);
    array.set(index, reach * (random() % 8 == 0 ? std::round(value * 5) / 5 : value));
  }
  return array;
}

Array index_array(const Type& type, const Extents& extents, const std::vector<int64_t>& values, Element usual) {
  const bool is_index = type.element() == onnx::TensorProto::INT32 || type.element() == onnx::TensorProto::INT64;
  return model::integer_array(extents, values, is_index ? type.element() : usual);
}

bool has_value_beyond(const Array& array, double limit) {
  return !std::ranges::all_of(values_of(array), [&](double value) { return std::abs(value) < limit; });
}

bool has_wild_positions(const Array& coordinates, double texels_per_unit) {
  return has_value_beyond(coordinates, 0x1p22 / std::abs(texels_per_unit));
}

Shape shape_of(const Extents& extents) {
  Shape shape;
  std::for_each_n(extents.begin(), std::min<size_t>(extents.size(), kMaxRank),
                  [&](int64_t extent) { shape.push_back(extent); });
  return shape;
}

std::vector<double> values_of(const Array& array) {
  std::vector<double> values(array.size());
  for (size_t index = 0; index < values.size(); ++index) {
    values[index] = array.get(static_cast<int64_t>(index));
  }
  return values;
}

Array array_of(const Extents& extents, const std::vector<double>& values) {
  return {onnx::TensorProto::DOUBLE, extents,
          std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double))};
}

onnx::FunctionProto parse_function(int opset, const std::string& head, const std::string& body) {
  const std::string text = fmt::format("<opset_import: [\"\" : {}]> definition {} {{ {} }}", opset, head, body);
  onnx::FunctionProto function;
  if (const auto status = onnx::OnnxParser::Parse(function, text); !status.IsOK()) {
    throw std::logic_error(status.ErrorMessage());
  }
  return function;
}

}  // namespace plugsmith::op

#include "operator/plugin_node.h"

#include <onnx/defs/attr_proto_util.h>

#include "model/node.h"
#include "model/weights.h"

namespace plugsmith::op {
namespace {

using onnx::AttributeProto;

void add_tensor(const AttributeProto& attribute, tensorrt::FieldList& fields) {
  model::Array array = model::read_tensor(attribute.t(), {});
  array = array.element == onnx::TensorProto::DOUBLE ? array.converted(onnx::TensorProto::FLOAT) : array;
  abi::FieldType type = abi::FieldType::kFloat16;  // The parser's label for every type that it does not know, too.
  switch (array.element) {
    case onnx::TensorProto::FLOAT: type = abi::FieldType::kFloat32; break;
    case onnx::TensorProto::BFLOAT16: type = abi::FieldType::kBFloat16; break;
    case onnx::TensorProto::INT8: type = abi::FieldType::kInt8; break;
    case onnx::TensorProto::INT32: type = abi::FieldType::kInt32; break;
    default: break;
  }
  fields.add(attribute.name(), type, array.bytes.data(), array.size(), array.bytes.size());
}

template <class Integers>
std::vector<int32_t> cut(const Integers& values) {
  return {values.begin(), values.end()};
}

AttributeProto integers(const std::string& name, const std::vector<int64_t>& values, bool scalar) {
  if (!std::all_of(values.begin(), values.end(), [](int64_t value) { return std::in_range<int32_t>(value); })) {
    return onnx::MakeAttribute(name, fmt::format("{}", fmt::join(values, ",")));
  }
  return scalar ? onnx::MakeAttribute(name, values[0]) : onnx::MakeAttribute(name, values);
}

AttributeProto attribute_of(const std::string& name, const Choice& choice) {
  return integers(name, {choice.get()}, true);
}

template <class T>
AttributeProto attribute_of(const std::string& name, const T* value) {
  if constexpr (std::is_integral_v<T>) {
    return integers(name, {static_cast<int64_t>(*value)}, true);
  } else if constexpr (std::is_same_v<T, std::vector<int32_t>> || std::is_same_v<T, std::vector<int64_t>>) {
    return integers(name, {value->begin(), value->end()}, false);
  } else {
    return onnx::MakeAttribute(name, *value);
  }
}

}  // namespace

std::vector<PluginKey> plugin_keys(const onnx::NodeProto& node) {
  const std::string version = model::string_attribute(node, "plugin_version", "1");
  return {{node.op_type(), version, model::string_attribute(node, "plugin_namespace", "")},
          {node.op_type(), version, node.domain()}};
}

bool is_key_attribute(std::string_view name) { return name == "plugin_version" || name == "plugin_namespace"; }

tensorrt::FieldList fields_of(const onnx::NodeProto& node) {
  tensorrt::FieldList fields;
  for (const AttributeProto& attribute : node.attribute()) {
    const std::string& name = attribute.name();
    switch (attribute.type()) {
      case AttributeProto::INT: fields.add(name, cut(std::vector{attribute.i()})); break;
      case AttributeProto::INTS: fields.add(name, cut(attribute.ints())); break;
      case AttributeProto::FLOAT: fields.add(name, std::vector{attribute.f()}); break;
      case AttributeProto::FLOATS:
        fields.add(name, std::vector(attribute.floats().begin(), attribute.floats().end()));
        break;
      case AttributeProto::STRING: fields.add(name, attribute.s()); break;
      case AttributeProto::STRINGS:
        fields.add(name, fmt::format("{}", fmt::join(attribute.strings(), std::string_view("\0", 1))));
        break;
      case AttributeProto::TENSOR: add_tensor(attribute, fields); break;
      default: fields.add(name, abi::FieldType::kFloat16, nullptr, 0, 0);
    }
  }
  return fields;
}

void write_attributes(const std::vector<Attribute>& attributes, onnx::NodeProto& node) {
  for (const Attribute& attribute : attributes) {
    *node.add_attribute() =
        std::visit([&](const auto& value) { return attribute_of(attribute.name, value); }, attribute.value);
  }
}

void read_attributes(const onnx::NodeProto& node, const std::vector<Attribute>& attributes) {
  if (const Status status = tensorrt::read_fields(fields_of(node).view(), attributes); !status.ok()) {
    throw model::error_at(node, "{}", status.message());
  }
}

}  // namespace plugsmith::op

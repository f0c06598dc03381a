#include "model/make.h"

#include <onnx/defs/attr_proto_util.h>

#include "model/weights.h"

namespace plugsmith::model {

std::string Names::fresh(const std::string& stem) {
  std::string name = stem;
  for (int& suffix = suffixes_[stem]; uses_[name] > 0;) {
    name = fmt::format("{}_{}", stem, ++suffix);
  }
  add(name);
  return name;
}

onnx::AttributeProto attribute(const std::string& name, int64_t value) { return onnx::MakeAttribute(name, value); }

onnx::AttributeProto attribute(const std::string& name, const std::vector<int64_t>& values) {
  return onnx::MakeAttribute(name, values);
}

onnx::AttributeProto attribute(const std::string& name, const std::string& text) {
  return onnx::MakeAttribute(name, text);
}

onnx::AttributeProto attribute(const std::string& name, onnx::GraphProto graph) {
  return onnx::MakeAttribute(name, std::move(graph));
}

onnx::AttributeProto real_attribute(const std::string& name, double value) {
  return onnx::MakeAttribute(name, static_cast<float>(value));
}

Attributes attributes_among(const onnx::NodeProto& node, std::string_view names) {
  Attributes found;
  std::ranges::copy_if(node.attribute(), std::back_inserter(found),
                       [&](const onnx::AttributeProto& one) { return is_one_of(one.name(), names); });
  return found;
}

void set_attribute(onnx::NodeProto& node, onnx::AttributeProto value) {
  erase_attribute(node, value.name());
  *node.add_attribute() = std::move(value);
}

void erase_attribute(onnx::NodeProto& node, std::string_view name) {
  const auto found = std::ranges::find(node.attribute(), name, &onnx::AttributeProto::name);
  if (found != node.attribute().end()) {
    node.mutable_attribute()->erase(found);
  }
}

onnx::NodeProto make_node(const std::string& op_type, const std::vector<std::string>& inputs,
                          const std::vector<std::string>& outputs,
                          const std::vector<onnx::AttributeProto>& attributes) {
  onnx::NodeProto node;
  node.set_op_type(op_type);
  node.mutable_input()->Add(inputs.begin(), inputs.end());
  node.mutable_output()->Add(outputs.begin(), outputs.end());
  node.mutable_attribute()->Add(attributes.begin(), attributes.end());
  return node;
}

onnx::NodeProto make_constant(const std::string& output, const onnx::TensorProto& values) {
  return make_node("Constant", {}, {output}, {onnx::MakeAttribute("value", values)});
}

onnx::NodeProto make_constant(const std::string& output, const Array& values) {
  return make_constant(output, tensor_of(values));
}

onnx::NodeProto make_cast(const std::string& input, const std::string& output, Element to) {
  return make_node("Cast", {input}, {output}, {onnx::MakeAttribute("to", int64_t{to})});
}

onnx::FunctionProto as_function(onnx::NodeProto node, const Opsets& opsets) {
  onnx::FunctionProto function;
  for (int index = 0; index < node.input_size(); ++index) {
    if (has_input(node, index)) {
      node.set_input(index, *function.add_input() = fmt::format("input{}", index));
    }
  }
  for (int index = 0; index < node.output_size(); ++index) {
    node.set_output(index, *function.add_output() = fmt::format("output{}", index));
  }
  node.clear_name();
  node.clear_doc_string();
  node.clear_metadata_props();
  import_opset(*function.mutable_opset_import(), node.domain(), std::max(1, opset_of(opsets, node.domain())));
  *function.add_node() = std::move(node);
  return function;
}

}  // namespace plugsmith::model

#include "compiler/region.h"

namespace plugsmith::compiler {
namespace {

// A function's value_info has its inputs and then its outputs. These doc strings say the rest.
constexpr const char* kWithoutInt64 = "narrow";
constexpr const char* kPackedInput = "packed";
constexpr const char* kQuantized = "quantized";
constexpr const char* kPlaceholder = "plugsmith_placeholder";

}  // namespace

op::Port& Region::add_input(const std::string& tensor, const onnx::TypeProto& type) {
  return inputs.emplace_back(op::Port{tensor, type, op::carrier_of(model::Type(&type).element(), has_int64)});
}

op::Port& Region::add_output(const std::string& tensor, const onnx::TypeProto& type) {
  return outputs.emplace_back(op::Port{tensor, type, op::carrier_of(model::Type(&type).element(), has_int64)});
}

void Region::add_placeholder() {
  add_input(kPlaceholder, model::tensor_type(onnx::TensorProto::FLOAT, {1})).encoding = op::Encoding::kPlaceholder;
}

onnx::FunctionProto Region::function() const {
  onnx::FunctionProto function;
  *function.mutable_node() = nodes;
  *function.mutable_opset_import() = opsets;
  if (!has_int64) {
    function.set_doc_string(kWithoutInt64);
  }
  for (const std::vector<op::Port>* ports : {&inputs, &outputs}) {
    for (const op::Port& port : *ports) {
      *(ports == &inputs ? function.add_input() : function.add_output()) = port.tensor;
      onnx::ValueInfoProto& value = *function.add_value_info();
      value.set_name(port.tensor);
      *value.mutable_type() = port.type;
      if (port.encoding == op::Encoding::kPacked) {
        value.set_doc_string(kPackedInput);
      } else if (port.is_quantized) {
        value.set_doc_string(kQuantized);
      }
    }
  }
  return function;
}

Region Region::read(const onnx::FunctionProto& function) {
  const auto declaration_of = [&](const std::string& name) -> const onnx::ValueInfoProto& {
    const auto found = std::ranges::find(function.value_info(), name, &onnx::ValueInfoProto::name);
    return found != function.value_info().end() ? *found : onnx::ValueInfoProto::default_instance();
  };
  Region region{function.node(), function.opset_import(), {}, {}, function.doc_string() != kWithoutInt64};
  for (const std::string& name : function.input()) {
    op::Port& port = region.add_input(name, declaration_of(name).type());
    if (declaration_of(name).doc_string() == kPackedInput) {
      pack(port);
    } else if (name == kPlaceholder) {
      port.encoding = op::Encoding::kPlaceholder;
    }
  }
  for (const std::string& name : function.output()) {
    region.add_output(name, declaration_of(name).type());
  }
  for (std::vector<op::Port>* ports : {&region.inputs, &region.outputs}) {
    for (op::Port& port : *ports) {
      if (declaration_of(port.tensor).doc_string() == kQuantized) {
        op::keep_quantized(port);
      }
    }
  }
  return region;
}

void pack(op::Port& port) {
  port.encoding = op::Encoding::kPacked;
  port.carrier = onnx::TensorProto::INT32;
}

}  // namespace plugsmith::compiler

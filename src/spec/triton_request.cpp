#include "spec/interface.h"
#include "spec/triton.h"

namespace plugsmith::spec {
namespace {

std::string pointer_type(model::Element element) {
  switch (element) {
    case onnx::TensorProto::FLOAT: return "*fp32";
    case onnx::TensorProto::FLOAT16: return "*fp16";
    case onnx::TensorProto::BFLOAT16: return "*bf16";
    case onnx::TensorProto::INT64: return "*i64";
    case onnx::TensorProto::INT8: return "*i8";
    case onnx::TensorProto::UINT8: return "*u8";
    case onnx::TensorProto::BOOL: return "*u1";
    default: return "*i32";
  }
}

model::Element type_in(const Spec& spec, const Combination& combination, const std::string& name) {
  if (const Tensor* input = find_named(spec.inputs, name)) {
    return model::element_of(combination[input - spec.inputs.data()].carrier());
  }
  if (const Tensor* output = find_named(spec.outputs, name)) {
    return model::element_of(combination[spec.inputs.size() + (output - spec.outputs.data())].carrier());
  }
  const Tensor* buffer = find_named(spec.workspace, name);
  return buffer != nullptr ? buffer->element : onnx::TensorProto::INT32;
}

/// Whether an integer is likely to be a stride, or to bound a contiguous axis. Only there does a multiple of 16 let
/// Triton use vectors, so any batch size or sequence length can take the fast variant.
bool is_along_rows(const Spec& spec, const Formula& formula) {
  std::set<std::string> innermost;
  for (const std::vector<Tensor>* tensors : {&spec.inputs, &spec.outputs, &spec.workspace}) {
    for (const Tensor& tensor : *tensors) {
      innermost.insert(tensor.name + "_size");
      if (!tensor.shape.empty()) {
        Formula(tensor.shape.back().formula).for_each_name([&](const Formula& named) { innermost.insert(named.name); });
      }
    }
  }
  const std::function<bool(const Formula&)> has_factor = [&](const Formula& part) {
    if (part.kind == Formula::Kind::kProduct) {
      return std::ranges::any_of(part.operands, has_factor);
    }
    return part.kind == Formula::Kind::kName ? innermost.contains(part.name)
                                             : part.kind == Formula::Kind::kNumber && part.number % 16 == 0;
  };
  return has_factor(formula);
}

Json describe(const Spec& spec, const TritonArgument& argument) {
  Json own = {{"place", argument.place}};
  switch (argument.kind) {
    case TritonArgument::Kind::kPointer:
      own["types"] = Json::array();
      for (const Combination& combination : Interface(spec).distinct_combinations()) {
        own["types"].push_back(pointer_type(type_in(spec, combination, argument.member)));
      }
      own["is_input"] = find_named(spec.inputs, argument.member) != nullptr;
      break;
    case TritonArgument::Kind::kReal: own["type"] = "fp32"; break;
    case TritonArgument::Kind::kInteger:
      own["type"] = "i32";
      own["is_along_rows"] = is_along_rows(spec, argument.formula);
      break;
    case TritonArgument::Kind::kLiteral: own["literal"] = argument.literal; break;
    default: own["one_of"] = argument.values;
  }
  return own;
}

}  // namespace

Json triton_request(const Spec& spec, const TritonLaunch& launch, const std::vector<std::string>& architectures) {
  Json request = {{"place", launch.place},
                  {"function", launch.function},
                  {"architectures", architectures},
                  {"combinations", Interface(spec).distinct_combinations().size()},
                  {"arguments", Json::object()}};
  for (const TritonArgument& argument : launch.arguments) {
    request["arguments"][argument.name] = describe(spec, argument);
  }
  return request;
}

}  // namespace plugsmith::spec

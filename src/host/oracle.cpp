#include "host/oracle.h"

#include "model/node.h"

namespace plugsmith::host {
namespace {

using model::Array;
using Proto = onnx::TensorProto;
using Outputs = std::optional<std::vector<Array>>;

constexpr int kDefinitionOpset = 20;

/// The evaluator loops over elements in Python, at up to a millisecond each.
constexpr int64_t kMostElementsForEvaluator = 20'000;

onnx::ModelProto model_of(const onnx::FunctionProto& function) {
  onnx::ModelProto model;
  *model.mutable_opset_import() = function.opset_import();
  model::import_opset(*model.mutable_opset_import(), "", kDefinitionOpset);
  model.mutable_graph()->set_name("oracle");
  *model.mutable_graph()->mutable_node() = function.node();
  for (const std::string& output : function.output()) {
    model.mutable_graph()->add_output()->set_name(output);
  }
  return model;
}

/// 16-bit inputs are widened, so that the oracle's own rounding does not count against the plugin.
Outputs evaluate(const std::vector<onnx::FunctionProto>& forms, const std::vector<Array>& inputs, Engine engine,
                 Python& python) {
  std::vector<Array> widened;
  widened.reserve(inputs.size());
  std::vector<const Array*> arguments;
  for (const Array& input : inputs) {
    const bool narrow = input.element == Proto::FLOAT16 || input.element == Proto::BFLOAT16;
    arguments.push_back(narrow ? &widened.emplace_back(input.converted(Proto::FLOAT)) : &input);
  }
  for (const onnx::FunctionProto& form : forms) {
    try {
      return python.evaluate(model_of(form), {form.input().begin(), form.input().end()}, arguments, engine);
    } catch (const Error&) {
      continue;  // It lacks this form.
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<Oracle> foreign_oracles(const onnx::FunctionProto& original, const model::Tuned& tuned,
                                    const std::vector<Array>& inputs, Python& python) {
  if (tuned.undefined_for(inputs)) {
    return {};
  }
  std::vector<onnx::TypeProto> protos;
  std::vector<model::Type> types;
  protos.reserve(inputs.size());
  int64_t elements = 0;
  for (const Array& input : inputs) {
    types.emplace_back(&protos.emplace_back(model::tensor_type(input.element, input.extents)));
    elements += input.size();
  }
  for (const onnx::TypeProto& output : tuned.infer(types)) {
    const model::Type type(&output);
    elements += type.has_dynamic_extent() ? 0 : model::volume(type.extents());
  }

  // The node itself comes first, so that even our reading of its attributes is checked.
  std::vector<onnx::FunctionProto> forms = {original};
  if (auto definition = tuned.definition(kDefinitionOpset, types)) {
    forms.push_back(std::move(*definition));
  }
  std::vector<Oracle> oracles = {
      {"onnxruntime", [=, &inputs, &python] { return evaluate(forms, inputs, Engine::kOnnxRuntime, python); }}};
  if (elements <= kMostElementsForEvaluator) {
    oracles.push_back({"onnx.reference",
                       [=, &inputs, &python] { return evaluate(forms, inputs, Engine::kReferenceEvaluator, python); }});
  }
  return oracles;
}

Oracle plain_reference(const model::Tuned& tuned, const std::vector<Array>& inputs) {
  return {"plugsmith's double-precision reference", [&] { return Outputs(tuned.reference(inputs)); }};
}

}  // namespace plugsmith::host

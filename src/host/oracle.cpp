#include "host/oracle.h"

#include <onnx/defs/attr_proto_util.h>
#include <onnx/defs/schema.h>

#include "compiler/compile.h"
#include "model/definitions.h"
#include "model/editor.h"
#include "model/weights.h"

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

bool is_narrow(int64_t element) { return element == Proto::FLOAT16 || element == Proto::BFLOAT16; }

/// The region with float32 in place of 16-bit floats. A Cast to those still rounds.
onnx::FunctionProto widened(const onnx::FunctionProto& region) {
  onnx::FunctionProto wide = region;
  wide.clear_node();
  for (onnx::NodeProto node : region.node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t() && is_narrow(attribute.t().data_type())) {
        *attribute.mutable_t() = model::tensor_of(model::read_tensor(attribute.t(), {}).converted(Proto::FLOAT));
      } else if ((attribute.name().ends_with("dtype") || attribute.name().ends_with("datatype")) &&
                 is_narrow(attribute.i())) {
        attribute.set_i(Proto::FLOAT);
      }
    }
    *wide.add_node() = node;
    if (model::is_standard(node, "Cast") && is_narrow(model::int_attribute(node, "to", 0))) {
      wide.mutable_node()->rbegin()->set_output(0, node.output(0) + " rounded");
      *wide.add_node() = model::make_node("Cast", {node.output(0) + " rounded"}, {node.output(0)},
                                          {onnx::MakeAttribute("to", int64_t{Proto::FLOAT})});
    }
  }
  return wide;
}

/// With the earliest opset that means the same, since ONNX Runtime refuses those that it does not know yet.
onnx::FunctionProto with_earliest_opset(onnx::FunctionProto region) {
  for (auto& opset : *region.mutable_opset_import()) {
    int64_t earliest = std::min<int64_t>(opset.version(), 13);
    for (const onnx::NodeProto& node : region.node()) {
      const onnx::OpSchema* schema = model::find_schema(node, static_cast<int>(opset.version()));
      earliest = node.domain() != opset.domain()
                     ? earliest
                     : std::max<int64_t>(earliest, schema != nullptr ? schema->since_version() : opset.version());
    }
    opset.set_version(earliest);
  }
  return region;
}

/// 16-bit inputs are widened, so that the oracle's own rounding does not count against the plugin.
Outputs evaluate(const std::vector<onnx::FunctionProto>& forms, const std::vector<Array>& inputs, Engine engine,
                 Python& python) {
  const bool keeps_bits =
      std::ranges::any_of(forms[0].node(), [](const auto& node) { return node.op_type() == "BitCast"; });
  std::vector<Array> wide;
  wide.reserve(inputs.size());
  std::vector<const Array*> arguments;
  for (const Array& input : inputs) {
    arguments.push_back(is_narrow(input.element) && !keeps_bits ? &wide.emplace_back(input.converted(Proto::FLOAT))
                                                                : &input);
  }
  for (const onnx::FunctionProto& form : forms) {
    try {
      return python.evaluate(model_of(keeps_bits ? form : widened(form)), {form.input().begin(), form.input().end()},
                             arguments, engine);
    } catch (const Error&) {
      continue;  // It lacks this form.
    }
  }
  return std::nullopt;
}

/// The node itself comes first, so that even our reading of its attributes is checked. Adds the outputs' elements.
std::vector<onnx::FunctionProto> tuned_forms(const Original& original, const std::vector<Array>& inputs,
                                             int64_t& elements) {
  std::vector<onnx::TypeProto> protos;
  std::vector<model::Type> types;
  protos.reserve(inputs.size());
  for (const Array& input : inputs) {
    types.emplace_back(&protos.emplace_back(model::tensor_type(input.element, input.extents)));
  }
  for (const onnx::TypeProto& output : original.tuned->infer(types)) {
    const model::Type type(&output);
    elements += type.has_dynamic_extent() ? 0 : model::volume(type.extents());
  }
  std::vector<onnx::FunctionProto> forms = {*original.function};
  if (auto definition = original.tuned->definition(kDefinitionOpset, types)) {
    forms.push_back(std::move(*definition));
  }
  return forms;
}

}  // namespace

bool Original::declares(const std::vector<Array>& outputs) const {
  for (int index = 0; index < function->output_size() && tuned == nullptr; ++index) {
    const model::Type declared(&function->value_info().at(function->input_size() + index).type());
    if (declared.rank() && !std::ranges::equal(declared.extents(), outputs[index].extents,
                                               [](int64_t a, int64_t b) { return a < 0 || a == b; })) {
      return false;
    }
  }
  return true;
}

std::vector<Array> Original::own_inputs(std::vector<Array> inputs) const {
  inputs.resize(function->input_size());
  for (int index = 0; index < function->input_size() && tuned == nullptr; ++index) {
    const model::Type type(&function->value_info().at(index).type());
    Array& input = inputs[index];
    if (function->value_info(index).doc_string() == compiler::kPacked) {
      input.bytes.resize(model::volume(type.extents()) * model::size_of(type.element()));
      input = {type.element(), type.extents(), std::move(input.bytes)};
    } else if (input.element != type.element()) {
      input = input.converted(type.element());
    }
  }
  return inputs;
}

std::vector<Oracle> foreign_oracles(const Original& original, const std::vector<Array>& inputs, Python& python) {
  if (original.tuned != nullptr && original.tuned->undefined_for(inputs)) {
    return {};
  }
  if (auto script = original.tuned != nullptr ? original.tuned->script(inputs) : std::nullopt) {
    return {{fmt::format("{}:{}", script->file.filename().string(), script->function),
             [script, &python] { return Outputs(python.call(*script)); }}};
  }
  int64_t elements = 0;
  std::ranges::for_each(inputs, [&](const Array& input) { elements += input.size(); });
  const auto forms = original.tuned != nullptr ? tuned_forms(original, inputs, elements)
                                               : std::vector{with_earliest_opset(*original.function)};
  std::vector<Oracle> oracles = {
      {"onnxruntime", [=, &inputs, &python] { return evaluate(forms, inputs, Engine::kOnnxRuntime, python); }}};
  if (elements <= kMostElementsForEvaluator) {
    oracles.push_back({"onnx.reference",
                       [=, &inputs, &python] { return evaluate(forms, inputs, Engine::kReferenceEvaluator, python); }});
  }
  return oracles;
}

Oracle plain_reference(const Original& original, const std::vector<Array>& inputs) {
  if (original.tuned != nullptr) {
    return {"plugsmith's double-precision reference",
            [&] { return original.is_users() ? std::nullopt : Outputs(original.tuned->reference(inputs)); }};
  }
  return {"plugsmith's interpreter", [&]() -> Outputs {
            try {
              return compiler::interpret(*original.function, inputs);
            } catch (const Error&) {
              return std::nullopt;
            }
          }};
}

std::vector<Array> shape_inputs(const Original& original, const std::vector<Array>& inputs, Python& python) {
  return original.sizes == nullptr ? std::vector<Array>()
                                   : python.evaluate(model_of(with_earliest_opset(*original.sizes)),
                                                     {original.sizes->input().begin(), original.sizes->input().end()},
                                                     addresses_of(inputs), Engine::kFirstThatWorks);
}

}  // namespace plugsmith::host

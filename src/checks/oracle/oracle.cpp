#include "checks/oracle/oracle.h"

#include <onnx/defs/schema.h>

#include "checks/oracle/precise.h"
#include "model/definitions.h"

namespace plugsmith::checks {
namespace {

using model::Array;
using runtime::Engine;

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

/// The region in the earliest opset that means the same, since ONNX Runtime refuses those that it does not know yet.
onnx::FunctionProto with_earliest_opset(onnx::FunctionProto region) {
  constexpr int64_t kLastWithRandom = 21;  // ONNX Runtime lacks the later random operators, which only gain bfloat16.
  for (auto& opset : *region.mutable_opset_import()) {
    if (model::is_standard(opset.domain()) && std::ranges::any_of(region.node(), model::is_random)) {
      opset.set_version(std::min(opset.version(), kLastWithRandom));
    }
    int64_t earliest = std::min<int64_t>(opset.version(), 13);
    for (const onnx::NodeProto& node : region.node()) {
      if (node.domain() == opset.domain()) {
        const onnx::OpSchema* schema = model::find_schema(node, static_cast<int>(opset.version()));
        earliest = std::max<int64_t>(earliest, schema != nullptr ? schema->since_version() : opset.version());
      }
    }
    opset.set_version(earliest);
  }
  return region;
}

/// 16-bit inputs are widened, so that the oracle's own rounding does not count against the plugin. `mapped` are
/// initializers that stand for the inputs at their positions.
std::optional<Outputs> evaluate_forms(const Forms& forms, const Sample& inputs, Engine engine, Python& python,
                                      const std::map<int, runtime::MappedWeight>& mapped = {}) {
  const bool keeps_bits = std::ranges::count(forms[0].node(), "BitCast", &onnx::NodeProto::op_type) > 0;
  Sample wide;
  wide.reserve(inputs.size());
  std::vector<const Array*> arguments;
  for (int index = 0; index < std::ssize(inputs); ++index) {
    if (const Array& input = inputs[index]; !mapped.contains(index)) {
      const bool widens = is_16_bit_float(input.element) && !keeps_bits;
      arguments.push_back(widens ? &wide.emplace_back(input.converted(onnx::TensorProto::FLOAT)) : &input);
    }
  }
  for (const onnx::FunctionProto& form : forms) {
    onnx::ModelProto model = model_of(keeps_bits ? form : widened(form));
    std::vector<std::string> names;
    fs::path folder;
    for (int index = 0; index < form.input_size(); ++index) {
      if (mapped.contains(index)) {
        (*model.mutable_graph()->add_initializer() = mapped.at(index).tensor).set_name(form.input(index));
        folder = mapped.at(index).model.parent_path();
      } else {
        names.push_back(form.input(index));
      }
    }
    try {
      return python.evaluate(std::move(model), names, arguments, engine, folder);
    } catch (const Error&) {
      continue;  // It lacks this form.
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Outputs> first_answer(const std::vector<Oracle>& oracles) {
  for (const Oracle& oracle : oracles) {
    if (std::optional<Outputs> outputs = oracle.outputs()) {
      return outputs;
    }
  }
  return std::nullopt;
}

Forms forms_of(const onnx::FunctionProto& region, const Sample& inputs) {
  const onnx::FunctionProto early = with_earliest_opset(region);
  const auto shifted = with_unsigned_weights(early, inputs);
  return shifted ? Forms{*shifted, early} : Forms{early};
}

std::vector<Oracle> onnx_oracles(const Forms& forms, const Sample& inputs, Python& python, int64_t most_for_evaluator) {
  const auto oracle = [&](const char* name, Engine engine) {
    return Oracle{name, [forms, engine, &inputs, &python] { return evaluate_forms(forms, inputs, engine, python); }};
  };
  int64_t elements = 0;
  for (const Array& input : inputs) {
    elements += input.size();
  }
  std::vector<Oracle> oracles = {oracle(kOnnxRuntime, Engine::kOnnxRuntime)};
  if (elements <= most_for_evaluator) {
    oracles.push_back(oracle(kEvaluator, Engine::kReferenceEvaluator));
  }
  return oracles;
}

Sample without_mapped_bytes(const std::vector<Value>& values) {
  Sample arrays;
  for (const Value& value : values) {
    arrays.push_back(value.mapped() != nullptr ? Array{value.element(), value.extents(), ""} : value.on_host());
  }
  return arrays;
}

std::optional<Outputs> evaluate_in_place(const Forms& forms, const Sample& inputs, const std::vector<Value>& values) {
  std::map<int, runtime::MappedWeight> mapped;
  size_t room = 0;
  for (int index = 0; index < std::min(std::ssize(inputs), std::ssize(values)); ++index) {
    const Value& value = values[index];
    if (value.mapped() == nullptr) {
      room += 4 * value.bytes();  // For the input, its widened copy, and results like it
      continue;
    }
    if (is_16_bit_float(value.element())) {
      return std::nullopt;  // Widening it would be a copy.
    }
    onnx::TensorProto& tensor = (mapped[index] = *value.mapped()).tensor;
    tensor.set_data_type(inputs[index].element);
    *tensor.mutable_dims() = {inputs[index].extents.begin(), inputs[index].extents.end()};
    room += value.bytes() + value.bytes() / 2;
  }
  Python python;
  python.limit_memory(room);
  return evaluate_forms(forms, inputs, Engine::kOnnxRuntime, python, mapped);
}

Outputs evaluate_sizes(const onnx::FunctionProto& sizes, const Sample& inputs, Python& python) {
  return python.evaluate(model_of(with_earliest_opset(sizes)), {sizes.input().begin(), sizes.input().end()},
                         runtime::addresses_of(inputs), Engine::kFirstThatWorks);
}

}  // namespace plugsmith::checks

#include "host/oracle.h"

#include <onnx/defs/attr_proto_util.h>
#include <onnx/defs/schema.h>

#include "compiler/compile.h"
#include "host/precise.h"
#include "model/definitions.h"
#include "model/editor.h"
#include "model/weights.h"

namespace plugsmith::host {
namespace {

using model::Array;
using Proto = onnx::TensorProto;
using Outputs = std::optional<std::vector<Array>>;

constexpr int kDefinitionOpset = 20;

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

/// ONNX Runtime lacks the random operators from opset 22 on, where they only gain bfloat16.
onnx::FunctionProto with_random_opset(onnx::FunctionProto region) {
  for (auto& opset : *region.mutable_opset_import()) {
    opset.set_version(model::is_standard(opset.domain()) ? std::min<int64_t>(opset.version(), 21) : opset.version());
  }
  return region;
}

/// 16-bit inputs are widened, so that the oracle's own rounding does not count against the plugin. `weights` stand for
/// the inputs at their positions.
Outputs evaluate(const std::vector<onnx::FunctionProto>& forms, const std::vector<Array>& inputs, Engine engine,
                 Python& python, const std::map<int, LargeWeight>& weights = {}) {
  const bool keeps_bits =
      std::ranges::any_of(forms[0].node(), [](const auto& node) { return node.op_type() == "BitCast"; });
  std::vector<Array> wide;
  wide.reserve(inputs.size());
  std::vector<const Array*> arguments;
  for (int index = 0; index < std::ssize(inputs); ++index) {
    if (const Array& input = inputs[index]; !weights.contains(index)) {
      arguments.push_back(is_narrow(input.element) && !keeps_bits ? &wide.emplace_back(input.converted(Proto::FLOAT))
                                                                  : &input);
    }
  }
  for (const onnx::FunctionProto& form : forms) {
    onnx::ModelProto model = model_of(keeps_bits ? form : widened(form));
    std::vector<std::string> names;
    fs::path folder;
    for (int index = 0; index < form.input_size(); ++index) {
      if (const auto weight = weights.find(index); weight != weights.end()) {
        (*model.mutable_graph()->add_initializer() = weight->second.tensor).set_name(form.input(index));
        folder = weight->second.model.parent_path();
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

/// A tuned node itself comes first, so that even our reading of its attributes is checked. Adds its outputs' elements.
std::vector<onnx::FunctionProto> forms_of(const Original& original, const std::vector<Array>& inputs,
                                          int64_t& elements) {
  if (original.tuned == nullptr) {
    const onnx::FunctionProto region = with_earliest_opset(
        original.has_node(model::is_random) ? with_random_opset(*original.function) : *original.function);
    const auto shifted = with_unsigned_weights(region, inputs);
    return shifted ? std::vector{*shifted, region} : std::vector{region};
  }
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

bool is_converted(const Original& original, int index, model::Element given) {
  const onnx::ValueInfoProto* declared =
      original.tuned == nullptr ? &original.function->value_info().at(index) : nullptr;
  return declared != nullptr && declared->doc_string() != compiler::kPacked &&
         model::Type(&declared->type()).element() != given;
}

/// The function's input at that position, from the plugin node's.
Array own_input(const Original& original, int index, Array input) {
  if (original.tuned != nullptr) {
    return input;
  }
  const onnx::ValueInfoProto& declared = original.function->value_info().at(index);
  const model::Type type(&declared.type());
  if (declared.doc_string() == compiler::kPacked) {
    input.bytes.resize(std::min(input.bytes.size(), model::volume(type.extents()) * model::size_of(type.element())));
    return {type.element(), type.extents(), std::move(input.bytes)};
  }
  return input.element == type.element() ? std::move(input) : input.converted(type.element());
}

bool has_declared_shape(const onnx::ValueInfoProto& value, const Array& array) {
  const model::Type declared(&value.type());
  return !declared.rank() ||
         std::ranges::equal(declared.extents(), array.extents, [](int64_t a, int64_t b) { return a < 0 || a == b; });
}

Outputs evaluate_frugally(const Original& original, const std::vector<Value>& values) {
  std::vector<Array> inputs(original.function->input_size());
  std::map<int, LargeWeight> weights;
  size_t room = 0;
  for (int index = 0; index < std::min(std::ssize(inputs), std::ssize(values)); ++index) {
    const Value& value = values[index];
    if (value.large_weight() == nullptr) {
      inputs[index] = own_input(original, index, value.on_host());
      room += 4 * value.bytes();  // For it, widened, and for results like it
      continue;
    }
    if (is_narrow(value.element()) || is_converted(original, index, value.element())) {
      return std::nullopt;  // Converting it would be a copy.
    }
    const Array& own = inputs[index] = own_input(original, index, {value.element(), value.extents(), ""});
    Proto& tensor = (weights[index] = *value.large_weight()).tensor;
    tensor.set_data_type(own.element);
    *tensor.mutable_dims() = {own.extents.begin(), own.extents.end()};
    room += value.bytes() + value.bytes() / 2;
  }
  int64_t elements = 0;
  Python python;
  python.limit_memory(room);
  Outputs outputs = evaluate(forms_of(original, inputs, elements), inputs, Engine::kOnnxRuntime, python, weights);
  return outputs && original.declares(*outputs) ? std::move(outputs) : std::nullopt;
}

}  // namespace

bool Original::declares(const std::vector<Array>& outputs) const {
  for (int index = 0; index < function->output_size() && tuned == nullptr; ++index) {
    if (!has_declared_shape(function->value_info().at(function->input_size() + index), outputs[index])) {
      return false;
    }
  }
  return true;
}

bool Original::declares_inputs(const std::vector<Array>& inputs) const {
  for (int index = 0; index < function->input_size() && tuned == nullptr; ++index) {
    if (!has_declared_shape(function->value_info().at(index), inputs[index])) {
      return false;
    }
  }
  return true;
}

std::vector<Array> Original::own_inputs(std::vector<Array> inputs) const {
  inputs.resize(function->input_size());
  for (int index = 0; index < function->input_size(); ++index) {
    inputs[index] = own_input(*this, index, std::move(inputs[index]));
  }
  return inputs;
}

std::map<std::string, Original> read_originals(const onnx::ModelProto& originals) {
  std::map<std::string, Original> read;
  for (const onnx::FunctionProto& original : originals.functions()) {
    if (original.domain() == model::kPluginDomain) {
      const bool is_region = original.value_info_size() > 0;
      if (auto tuned = is_region ? nullptr : model::match_operator(original.node().at(0));
          is_region || tuned != nullptr) {
        read.emplace(original.name(), Original{&original, std::move(tuned)});
      }
    } else if (read.contains(original.name())) {
      read.at(original.name()).sizes = &original;
    }
  }
  return read;
}

std::vector<Oracle> foreign_oracles(const Original& original, const std::vector<Array>& inputs, Python& python,
                                    int64_t most_for_evaluator) {
  if (original.tuned != nullptr && original.tuned->undefined_for(inputs)) {
    return {};
  }
  if (auto script = original.tuned != nullptr ? original.tuned->script(inputs) : std::nullopt) {
    return {{fmt::format("{}:{}", script->file.filename().string(), script->function),
             [script, &python] { return Outputs(python.call(*script)); }}};
  }
  int64_t elements = 0;
  std::ranges::for_each(inputs, [&](const Array& input) { elements += input.size(); });
  const auto forms = forms_of(original, inputs, elements);
  std::vector<Oracle> oracles = {
      {"onnxruntime", [=, &inputs, &python] { return evaluate(forms, inputs, Engine::kOnnxRuntime, python); }}};
  if (elements <= most_for_evaluator) {
    oracles.push_back({"onnx.reference",
                       [=, &inputs, &python] { return evaluate(forms, inputs, Engine::kReferenceEvaluator, python); }});
  }
  return oracles;
}

Oracle frugal_oracle(const Original& original, const std::vector<Value>& inputs) {
  return {"onnxruntime", [&] {
            return original.is_users() || original.has_node(model::is_random) ? std::nullopt
                                                                              : evaluate_frugally(original, inputs);
          }};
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

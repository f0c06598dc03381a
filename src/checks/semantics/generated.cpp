#include "checks/semantics/generated.h"

#include "checks/oracle/defined.h"
#include "checks/oracle/precise.h"
#include "checks/oracle/references.h"
#include "checks/oracle/rounding.h"
#include "compiler/compile.h"
#include "model/definitions.h"

namespace plugsmith::checks {
namespace {

bool have_declared_shapes(const std::vector<op::Port>& ports, const std::vector<model::Array>& arrays) {
  const auto fits = [](int64_t declared, int64_t extent) { return declared < 0 || declared == extent; };
  for (size_t index = 0; index < ports.size(); ++index) {
    const model::Type type = ports[index].declared();
    if (type.rank() && !std::ranges::equal(type.extents(), arrays[index].extents, fits)) {
      return false;
    }
  }
  return true;
}

}  // namespace

compiler::Region region_of(const onnx::NodeProto& node, const model::Opsets& opsets, const Sample& inputs) {
  compiler::Region region = compiler::Region::read(model::as_function(without_plugin_attributes(node), opsets));
  for (size_t index = 0; index < region.inputs.size(); ++index) {
    region.inputs[index].type = model::tensor_type(inputs.at(index).element, inputs.at(index).extents);
    region.inputs[index].carrier = inputs.at(index).element;
  }
  return region;
}

Sample GeneratedSemantics::shape_inputs(const Sample& own, Python& python) const {
  Sample inputs = sizes_ != nullptr ? evaluate_sizes(*sizes_, own, python) : Sample();
  if (!region_.has_int64) {
    std::ranges::transform(inputs, inputs.begin(), op::as_extents);
  }
  return inputs;
}

bool GeneratedSemantics::is_defined(const std::vector<Value>& inputs, Python& python) const {
  return !may_be_undefined(function_) || has_defined_result(function_, own_inputs(on_host(inputs)), python);
}

void GeneratedSemantics::check_indices(const std::vector<Value>& inputs, Python& python) const {
  if (takes_indices(function_)) {
    check_index_ranges(function_, own_inputs(on_host(inputs)), python);
  }
  if (std::ranges::any_of(inputs, is_index_type, &Value::element)) {
    check_integers(function_, own_inputs(on_host(inputs)), python);
  }
}

Sample GeneratedSemantics::own_inputs(Sample inputs) const {
  inputs.resize(region_.inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    inputs[index] = region_.inputs[index].decode(std::move(inputs[index]));
  }
  return inputs;
}

bool GeneratedSemantics::declares_inputs(const Sample& own) const { return have_declared_shapes(region_.inputs, own); }

bool GeneratedSemantics::declares_outputs(const Outputs& outputs) const {
  return have_declared_shapes(region_.outputs, outputs);
}

std::vector<Oracle> GeneratedSemantics::oracles(const Sample& own, Python& python, int64_t most_for_evaluator) const {
  const auto interpret = [&]() -> std::optional<Outputs> {
    try {
      return compiler::interpret(region_, own);
    } catch (const Error&) {
      return std::nullopt;
    }
  };
  std::vector<Oracle> all = onnx_oracles(forms_of(function_, own), own, python, most_for_evaluator);
  all.push_back({.name = kInterpreter, .outputs = interpret, .is_independent = false});
  return all;
}

std::optional<Oracle> GeneratedSemantics::random_oracle(const Sample& own, Python& python) const {
  if (std::ranges::any_of(region_.nodes, model::is_data_dependent)) {
    return std::nullopt;
  }
  return onnx_oracles(forms_of(with_seeds(function_), own), own, python).front();  // It goes on from its seed.
}

std::optional<Outputs> GeneratedSemantics::evaluate_mapped(const std::vector<Value>& inputs) const {
  for (size_t index = 0; index < region_.inputs.size(); ++index) {
    if (inputs.at(index).mapped() != nullptr && region_.inputs[index].is_converted()) {
      return std::nullopt;  // Converting it back would be a copy.
    }
  }
  const Sample own = own_inputs(without_mapped_bytes(inputs));
  const auto outputs = is_random() ? std::nullopt : evaluate_in_place(forms_of(function_, own), own, inputs);
  return outputs && declares_outputs(*outputs) ? outputs : std::nullopt;
}

std::string GeneratedSemantics::why_no_oracle() const {
  return is_random() ? "its values are random, and at this size no oracle gives their distribution"
                     : "no oracle takes these nodes at this size";
}

/// The exact operators are left alone, so a tie among the inputs stays one.
std::vector<Outputs> GeneratedSemantics::perturbed(const Sample& own, const std::string& oracle, int seed,
                                                   Python& python) const {
  onnx::FunctionProto function = with_rounding_errors(function_, own, seed);
  Sample inputs = own;
  if (oracle == kInterpreter) {  // The errors need float32, to which the other oracles widen a region by themselves.
    function = widened(function);
    for (model::Array& input : inputs) {
      if (is_16_bit_float(input.element)) {
        input = input.converted(onnx::TensorProto::FLOAT);
      }
    }
  }
  const std::optional<Outputs> outputs =
      GeneratedSemantics(compiler::Region::read(function)).ask(oracle, inputs, python);
  return outputs ? std::vector<Outputs>{*outputs} : std::vector<Outputs>();
}

}  // namespace plugsmith::checks

#include "checks/semantics/tuned.h"

#include <set>

#include "base/text.h"
#include "checks/oracle/defined.h"
#include "checks/oracle/rounding.h"

namespace plugsmith::checks {
namespace {

using model::Array;

constexpr double kErrorOfFloat32 = 0x1p-21;

bool has_dynamic_input(const model::Site& site) {
  return std::ranges::any_of(site.input_types(),
                             [](const model::Type& type) { return !type.rank() || type.has_dynamic_extent(); });
}

std::vector<onnx::TypeProto> types_of(const Sample& arrays) {
  std::vector<onnx::TypeProto> types;
  for (const Array& array : arrays) {
    types.push_back(model::tensor_type(array.element, array.extents));
  }
  return types;
}

/// The relative error of a kernel that may round the input's values to their own type.
double error_if_rounded(const Array& input) {
  return is_16_bit_float(input.element) ? 2 * rounding_error_of(input.element) : kErrorOfFloat32;
}

/// Moves each finite value by up to `error` times its magnitude, or times `least` if that is more.
Array with_noise(Array array, double error, double least, const std::function<double()>& noise) {
  for (int64_t index = 0, count = array.size(); index < count; ++index) {
    const double value = array.get(index);
    const double step = error * noise() * std::max(std::abs(value), least);
    array.set(index, std::isfinite(value) ? value + step : value);
  }
  return array;
}

}  // namespace

std::unique_ptr<op::Tuned> try_to_match(const op::Operators& operators, const onnx::NodeProto& node) {
  try {
    return operators.match(node);
  } catch (const Error&) {
    return nullptr;
  }
}

Sample OperatorSemantics::follow(const op::Recipe& recipe, const NodeContext& node) const {
  std::mt19937 random(1);
  return tuned_->sample(node.site.input_types(), recipe, random);
}

op::Recipe OperatorSemantics::usual_recipe(const NodeContext& node, bool full_size) const {
  return {tuned_->sample_extents(node.site.input_types())[full_size ? 1 : 0], full_size};
}

std::vector<Variant> OperatorSemantics::variants(const NodeContext& node) const {
  const std::vector<model::Extents> lists = tuned_->sample_extents(node.site.input_types());
  const bool is_half = node.site.input(0).type.element() == onnx::TensorProto::FLOAT16;
  std::vector<std::pair<std::string, op::Recipe>> recipes = {{"large", {lists[1], false, 16}},
                                                             {"tiny", {lists[0], false, is_half ? 0x1p-8 : 0x1p-16}}};
  if (has_dynamic_input(node.site) || tuned_->has_spare_rows()) {
    for (const model::Extents& extents : std::span(lists).subspan(2)) {
      recipes.push_back({"other extents", {extents}});
    }
  }
  std::vector<Variant> variants;
  std::set<std::string> seen;
  for (const auto& [name, recipe] : recipes) {
    Sample inputs = follow(recipe, node);
    std::string key = name;
    for (const Array& input : inputs) {
      key += input.describe();
    }
    if (seen.insert(key).second) {
      variants.push_back({name, std::move(inputs)});
    }
  }
  return variants;
}

Sample OperatorSemantics::own_inputs(Sample inputs) const {
  inputs.resize(function_.input_size());
  return inputs;
}

Forms OperatorSemantics::forms(const Sample& own) const {
  const auto definition = tuned_->definition(kDefinitionOpset, model::views_of(types_of(own)));
  return definition ? Forms{function_, *definition} : Forms{function_};
}

std::vector<Oracle> OperatorSemantics::oracles(const Sample& own, Python& python, int64_t most_for_evaluator) const {
  for (const onnx::TypeProto& output : tuned_->infer(model::views_of(types_of(own)))) {
    const model::Type type(&output);
    most_for_evaluator -= type.has_dynamic_extent() ? 0 : model::volume(type.extents());
  }
  return onnx_oracles(forms(own), own, python, most_for_evaluator);
}

/// Only the inputs can be moved, which breaks ties. So they are moved both ways: a jump shows on one side only.
std::vector<Outputs> OperatorSemantics::perturbed(const Sample& own, const std::string& oracle, int seed,
                                                  Python& python) const {
  std::vector<Outputs> results;
  for (const double sign : {1, -1}) {
    std::mt19937 random(seed);
    const auto noise = [&] { return sign * std::uniform_real_distribution<double>(-1, 1)(random); };
    Sample inputs;
    for (const Array& input : own) {
      inputs.push_back(model::is_float(input.element) ? moved(input, inputs.empty(), noise) : input);
    }
    std::optional<Outputs> outputs = ask(oracle, inputs, python);
    if (!outputs) {
      return {};
    }
    std::ranges::replace_if(*outputs, std::not_fn(model::is_float), Array(), &Array::element);
    results.push_back(std::move(*outputs));
  }
  return results;
}

std::optional<Sample> TunedSemantics::sample(const NodeContext& node, bool full_size) const {
  return follow(usual_recipe(node, full_size), node);
}

std::optional<Sample> TunedSemantics::resample(const std::vector<Value>& inputs) const {
  const std::vector<onnx::TypeProto> protos = types_of(on_host(inputs));
  const std::vector<model::Type> types = model::views_of(protos);
  std::mt19937 random(1);
  return tuned_->sample(types, {tuned_->sample_extents(types)[1], true}, random);
}

void TunedSemantics::check_indices(const std::vector<Value>& inputs, Python& python) const {
  if (takes_indices(function_)) {
    check_index_ranges(function_, own_inputs(on_host(inputs)), python);
  }
}

std::vector<Oracle> TunedSemantics::oracles(const Sample& own, Python& python, int64_t most_for_evaluator) const {
  Oracle reference{.name = "plugsmith's double-precision reference",
                   .outputs = [&] { return tuned_->reference(own); },
                   .is_independent = false};
  std::vector<Oracle> all;
  if (!tuned_->undefined_for(own)) {
    all = OperatorSemantics::oracles(own, python, most_for_evaluator);
  } else if (!tuned_->has_spare_rows()) {
    reference.caveat = "some inputs are NaN or huge, for which ONNX defines no result";
  }
  all.push_back(std::move(reference));
  return all;
}

std::optional<Outputs> TunedSemantics::evaluate_mapped(const std::vector<Value>& inputs) const {
  const Sample own = own_inputs(without_mapped_bytes(inputs));
  return evaluate_in_place(forms(own), own, inputs);
}

Tolerance TunedSemantics::tolerance(Tolerance given, bool is_variant) const {
  given.is_chain = tuned_->is_chain();
  return Semantics::tolerance(given, is_variant);
}

/// Tuned kernels compute in float32, but a chain rounds its samples. A coordinate near 0 is still added to an origin,
/// so no value moves by less than a typical one.
Array TunedSemantics::moved(const Array& input, bool is_first, const std::function<double()>& noise) const {
  const double error = tuned_->is_chain() && is_first ? error_if_rounded(input) : kErrorOfFloat32;
  return with_noise(input.converted(onnx::TensorProto::FLOAT), error, typical_magnitude(input), noise);
}

Sample SpecSemantics::follow(const op::Recipe& recipe, const NodeContext& node) const {
  Sample inputs = OperatorSemantics::follow(recipe, node);
  for (int input = 0; input < std::ssize(inputs); ++input) {
    inputs[input] = node.weights(input).value_or(std::move(inputs[input]));
  }
  return inputs;
}

std::optional<Sample> SpecSemantics::sample(const NodeContext& node, bool full_size) const {
  if (!full_size && (node.is_too_large() || !has_dynamic_input(node.site))) {
    return std::nullopt;
  }
  const std::string place = model::place_of(*node.site.node);
  Sample inputs = follow(usual_recipe(node, full_size), node);
  for (int input = 0; input < std::ssize(inputs) && full_size; ++input) {
    if (!node.site.input(input).is_constant && !model::is_float(inputs[input].element) &&
        inputs[input].bytes.find_first_not_of('\0') == std::string::npos) {
      note(fmt::format("warning: {}: input {} is tried with zeros only; give it a `range` in the spec, or pass --input",
                       place, input));
    }
  }
  if (const auto objection = tuned_->reject_values(inputs)) {
    note(fmt::format("warning: {}: the inputs that were made up do not do ({}); pass --input", place, *objection));
    return std::nullopt;
  }
  return inputs;
}

std::vector<Variant> SpecSemantics::variants(const NodeContext& node) const {
  std::vector<Variant> all = node.is_too_large() ? std::vector<Variant>() : OperatorSemantics::variants(node);
  std::erase_if(all, [&](const Variant& variant) { return tuned_->reject_values(variant.inputs).has_value(); });
  return all;
}

std::vector<Oracle> SpecSemantics::oracles(const Sample& own, Python& python, int64_t most_for_evaluator) const {
  if (const std::optional<op::Script> script = tuned_->script(own)) {
    return {{fmt::format("{}:{}", script->file.filename().string(), script->function),
             [script, &python] { return python.call(*script); }}};
  }
  return OperatorSemantics::oracles(own, python, most_for_evaluator);
}

Tolerance SpecSemantics::tolerance(Tolerance given, bool is_variant) const {
  given.least_atol = is_variant ? kErrorOfUnit : 0;  // It may compute a tiny result as a difference of numbers near 1.
  return Semantics::tolerance(given, is_variant);
}

Array SpecSemantics::moved(const Array& input, bool /*is_first*/, const std::function<double()>& noise) const {
  return with_noise(input, error_if_rounded(input), 0, noise);
}

}  // namespace plugsmith::checks

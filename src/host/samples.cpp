#include "host/samples.h"

#include <set>

#include "base/text.h"
#include "host/inputs.h"
#include "model/weights.h"

namespace plugsmith::host {
namespace {

using model::Array;
using Proto = onnx::TensorProto;

bool has_dynamic_input(const model::Site& site) {
  return std::ranges::any_of(site.input_types(),
                             [](const model::Type& type) { return !type.rank() || type.has_dynamic_extent(); });
}

Sample follow_recipe(const model::Tuned& tuned, const model::Site& site, const model::Model& model,
                     const model::Recipe& recipe) {
  std::mt19937 random(1);
  Sample inputs = tuned.sample(site.input_types(), recipe, random);
  for (int input = 0; input < std::ssize(inputs) && tuned.plugin().is_users; ++input) {
    if (std::optional<Array> weights = weights_of(model, site, input)) {
      inputs[input] = std::move(*weights);
    }
  }
  return inputs;
}

}  // namespace

std::optional<Array> weights_of(const model::Model& model, const model::Site& site, int input) {
  std::optional<Array> values = site.constant(input);
  for (const Proto& initializer : model.proto.graph().initializer()) {
    if (!values && site.input(input).is_constant && initializer.name() == site.node->input(input)) {
      values = model::read_tensor(initializer, model.path);
    }
  }
  return values;
}

std::optional<Sample> sample_tuned(const model::Tuned& tuned, const model::Site& site, const model::Model& model,
                                   bool full_size) {
  const bool is_users = tuned.plugin().is_users;
  if (is_users && !full_size && !has_dynamic_input(site)) {
    return std::nullopt;
  }
  Sample inputs =
      follow_recipe(tuned, site, model, {tuned.sample_extents(site.input_types())[full_size ? 1 : 0], full_size});
  for (int input = 0; input < std::ssize(inputs) && is_users && full_size; ++input) {
    const Array& array = inputs[input];
    if (!site.input(input).is_constant && !model::is_float(array.element) &&
        array.bytes.find_first_not_of('\0') == std::string::npos) {
      note(fmt::format("warning: {}: input {} is tried with zeros only; give it a `range` in the spec, or pass --input",
                       model::place_of(*site.node), input));
    }
  }
  if (const auto objection = is_users ? tuned.reject_values(inputs) : std::nullopt) {
    note(fmt::format("warning: {}: the inputs that were made up do not do ({}); pass --input",
                     model::place_of(*site.node), *objection));
    return std::nullopt;
  }
  return inputs;
}

std::vector<Variant> vary_tuned(const model::Tuned& tuned, const model::Site& site, const model::Model& model) {
  const std::vector<model::Extents> lists = tuned.sample_extents(site.input_types());
  const bool is_half = site.input(0).type.element() == Proto::FLOAT16;
  std::vector<std::pair<std::string, model::Recipe>> recipes = {
      {"large", {lists[1], false, 16}}, {"tiny", {lists[0], false, is_half ? 0x1p-8 : 0x1p-16}}};
  if (has_dynamic_input(site) || tuned.has_spare_rows()) {
    for (const model::Extents& extents : std::span(lists).subspan(2)) {
      recipes.push_back({"other extents", {extents}});
    }
  }
  std::vector<Variant> variants;
  std::set<std::string> seen;
  for (const auto& [name, recipe] : recipes) {
    Sample inputs = follow_recipe(tuned, site, model, recipe);
    std::string key = name;
    for (const Array& input : inputs) {
      key += input.describe();
    }
    if (seen.insert(key).second && !(tuned.plugin().is_users && tuned.reject_values(inputs))) {
      variants.push_back({name, std::move(inputs)});
    }
  }
  return variants;
}

std::optional<Sample> sample_declared(const model::Site& site, const model::Model& model) {
  onnx::GraphProto graph;
  for (const model::Type& type : site.input_types()) {
    if (!type.rank() || model::size_of(type.element()) == 0) {
      return std::nullopt;
    }
    onnx::ValueInfoProto& input = *graph.add_input();
    input.set_name(std::to_string(graph.input_size() - 1));
    *input.mutable_type() = type.proto();
  }
  Arrays invented = invent_inputs(graph, plausible_shapes(graph, 2), 0);
  Sample inputs;
  for (int input = 0; input < graph.input_size(); ++input) {
    inputs.push_back(weights_of(model, site, input).value_or(std::move(invented[std::to_string(input)])));
  }
  return inputs;
}

}  // namespace plugsmith::host

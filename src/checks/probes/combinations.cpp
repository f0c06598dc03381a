#include "plugsmith/tensorrt/combinations.h"

#include "base/text.h"
#include "checks/probes/probes.h"
#include "operator/plugin_node.h"
#include "plugsmith/tensorrt/plugin.h"
#include "spec/values.h"

namespace plugsmith::checks {
namespace {

/// The case's inputs in the combination's floating-point types. With `round_trip`, they get their own types back.
std::vector<Value> inputs_for(const Case& test, const spec::Combination& combination, bool round_trip) {
  std::vector<Value> inputs = test.inputs;
  for (int index = 0, position = 0; index < std::ssize(inputs); ++index) {
    const model::Element own = inputs[index].element();
    const model::Element element = runtime::is_shape_input(test.node, index) || position >= std::ssize(combination)
                                       ? own
                                       : combination[position++].element;
    if (element != own && model::is_float(own) && model::is_float(element)) {
      inputs[index] = Value(inputs[index].on_host().converted(element).converted(round_trip ? own : element));
    }
  }
  return inputs;
}

/// On TensorRT 8, the inputs that stand in for shape inputs come last, and the text does not have them.
spec::Combination combination_for(const onnx::NodeProto& node, const std::string& text) {
  spec::Combination combination = spec::read_combination({spec::Yaml::Kind::kScalar, model::place_of(node), text});
  const int64_t outputs = node.output_size() - model::int_attribute(node, tensorrt::kScratchField, 0);
  const int64_t inputs = node.input_size() - std::ssize(model::ints_attribute(node, op::kShapeInputsAttribute));
  combination.insert(combination.end() - std::min(outputs, std::ssize(combination)),
                     std::max<int64_t>(inputs + outputs - std::ssize(combination), 0),
                     {onnx::TensorProto::INT32, Format::kLinear});
  return combination;
}

/// A plugin would take other channels for the padded ones that TensorRT may show it.
bool has_declared_channels(const Case& test) {
  const std::vector<int64_t> channels = model::ints_attribute(test.node, tensorrt::kChannelsField);
  for (size_t index = 0; index < std::min(channels.size(), test.inputs.size()); ++index) {
    const model::Extents& extents = test.inputs[index].extents();
    if (extents.size() >= 4 && channels[index] > 0 && extents[1] != channels[index]) {
      return false;
    }
  }
  return true;
}

void probe_combination(const Trial& trial, const std::string& text) {
  const spec::Combination combination = combination_for(trial.test.node, text);
  const Conditions linear{.output_fill = runtime::kPoison, .workspace_fill = runtime::kPoison};
  Conditions changed = linear;
  std::ranges::transform(combination, std::back_inserter(changed.formats), &spec::Port::format);
  const bool has_layouts = std::ranges::count(changed.formats, Format::kLinear) < std::ssize(changed.formats);

  const std::string when = "as " + text;
  trial.log.suspect("format", when);
  const Outputs got = trial.run(changed, inputs_for(trial.test, combination, false));
  trial.log.suspect("");
  const auto run_usual = [&] {
    Outputs usual = trial.run(linear, inputs_for(trial.test, combination, !has_layouts));
    for (size_t index = 0; index < usual.size(); ++index) {
      usual[index] = usual[index].converted(got.at(index).element);
    }
    return usual;
  };
  trial.expect_same(got, run_usual(), "format", when, "", run_usual);
}

}  // namespace

void probe_combinations(const Trial& trial) {
  const onnx::AttributeProto* offered = model::find_attribute(trial.test.node, tensorrt::kCombinationsField);
  if (offered == nullptr || !trial.creator.is_ours || any_mapped(trial.test.inputs) ||
      !has_declared_channels(trial.test)) {
    return;
  }
  for (const std::string& combination : split(offered->s(), ',')) {
    try {
      probe_combination(trial, combination);
    } catch (const runtime::Misfit&) {
      trial.log.suspect("");  // This case has other channels than the model.
    }
  }
}

}  // namespace plugsmith::checks

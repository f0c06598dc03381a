// The selective scan as the tool sees it, and the nodes that it answers to.
#include "operator/plugin_node.h"
#include "operator/tuned_support.h"
#include "plan/registry.h"
#include "selective_scan/tool/reference.h"

namespace plugsmith::selective_scan {
namespace {

using model::Array;
using model::Extents;
using model::Type;

Array between(double least, double most, const Type& type, const Extents& extents, std::mt19937& random) {
  Array values = op::random_array(type, extents, 1, random);
  for (int64_t index = 0; index < values.size(); ++index) {
    values.set(index, least + (most - least) * std::abs(values.get(index)));
  }
  return values;
}

/// The least and the greatest sum of consecutive values.
std::pair<double, double> extreme_sums(int64_t count, const std::function<double(int64_t)>& value_at) {
  std::pair<double, double> ending_here;
  std::pair<double, double> extremes;
  for (int64_t index = 0; index < count; ++index) {
    const double value = value_at(index);
    ending_here = {std::min(ending_here.first, 0.0) + value, std::max(ending_here.second, 0.0) + value};
    extremes = {std::min(extremes.first, ending_here.first), std::max(extremes.second, ending_here.second)};
  }
  return extremes;
}

class ScanNode final : public op::TunedAs<SelectiveScan> {
 public:
  std::vector<int> positions;  ///< Of the node's inputs that exist

  op::PluginType plugin() const override {
    return {SelectiveScan::kName, SelectiveScan::kVersion, "selective_scan", "SelectiveScan"};
  }
  std::vector<int> operands() const override { return positions; }
  std::vector<std::string> variants(const op::Boundary& boundary) const override {
    return Tuned::variants({boundary.inputs, {boundary.inputs.at(0)}});  // The output may be wider than the data.
  }
  std::optional<std::string> adapt(const std::vector<Type>& /*inputs*/) override { return std::nullopt; }
  std::optional<onnx::FunctionProto> definition(int /*opset*/, const std::vector<Type>& /*inputs*/) const override {
    return std::nullopt;
  }
  /// A run has no types for absent inputs, so they get their places back.
  std::vector<onnx::TypeProto> infer(const std::vector<Type>& inputs) const override {
    std::vector<Type> all = inputs;
    all.resize(std::max<size_t>(inputs.size(), positions.back() + 1));
    for (size_t operand = 0; inputs.size() == positions.size() && operand < positions.size(); ++operand) {
      all[positions[operand]] = inputs[operand];
    }
    return Tuned::infer(all);
  }

  bool is_chain() const override { return true; }

  bool judges_values() const override { return true; }
  std::string remedy() const override { return "make A negative and the steps positive"; }
  std::optional<std::string> reject_values(const std::vector<Array>& inputs) const override {
    constexpr double kLargestExponent = 60;
    const Array& rates = inputs[2];
    const int64_t length = inputs[1].extents[2];
    for (int64_t sequence = 0; sequence * length < inputs[1].size(); ++sequence) {
      const int64_t channel = sequence % rates.extents[0];
      const double bias = op.has_bias ? inputs.back().get(channel) : 0;
      const auto [least, most] = extreme_sums(length, [&](int64_t position) {
        const double step = inputs[1].get(sequence * length + position) + bias;
        return op.softplus && step <= 20 ? std::log1p(std::exp(step)) : step;
      });
      for (int64_t state = 0; state < rates.extents[1]; ++state) {
        const double rate = rates.get(channel * rates.extents[1] + state);
        if (std::max(rate * least, rate * most) > kLargestExponent) {
          return fmt::format("state {} of channel {} grows beyond the range of float32", state, channel);
        }
      }
    }
    return std::nullopt;
  }

  /// The batch, the channels of a group, the length, the groups and the states. The last two have several chunks.
  std::vector<Extents> sample_extents(const std::vector<Type>& /*inputs*/) const override {
    return {{1, 3, 37, 1, 3}, {2, 2, 40, 2, 4}, {1, 1, 1, 1, 1}, {1, 1, 8408, 1, 2}, {2, 30, 523, 2, 1}};
  }

  /// States decay, and steps are positive, as in a trained model.
  std::vector<Array> sample(const std::vector<Type>& inputs, const op::Recipe& recipe,
                            std::mt19937& random) const override {
    const bool has_groups = inputs[3].rank() == 4;
    const int64_t fixed =
        recipe.is_declared ? op::known_extent_or(inputs[0], 1, op::known_extent_or(inputs[2], 0, -1)) : -1;
    const int64_t groups = has_groups ? op::known_extent_or(inputs[3], 1, fixed < 0 ? recipe.extents[3] : 1) : 1;
    const int64_t channels = fixed < 0 ? groups * recipe.extents[1] : fixed;
    const Extents data = {recipe.extent(0, inputs[0], 0), channels, recipe.extent(2, inputs[0], 2)};
    const int64_t states = recipe.extent(4, inputs[2], 1);
    const Extents maps = has_groups ? Extents{data[0], groups, states, data[2]} : Extents{data[0], states, data[2]};
    std::vector<Array> arrays = {op::random_array(inputs[0], data, recipe.scale, random),
                                 between(op.softplus ? -3 : 0, 0.5, inputs[1], data, random),
                                 between(-0.01, -2, inputs[2], {channels, states}, random),
                                 op::random_array(inputs[3], maps, 1, random),
                                 op::random_array(inputs[4], maps, 1, random)};
    while (arrays.size() < positions.size()) {
      const Type& type = inputs[arrays.size()];
      arrays.push_back(op.has_gate && arrays.size() == op.gate_input() ? op::random_array(type, data, 3, random)
                                                                       : between(0, 0.5, type, {channels}, random));
    }
    return arrays;
  }

  std::vector<Array> reference(const std::vector<Array>& inputs) const override {
    const Extents& data = inputs[0].extents;
    const Sizes sizes{data[0], data[1], data[2], inputs[3].rank() == 4 ? inputs[3].extents[1] : 1,
                      inputs[2].extents[1]};
    std::vector<std::vector<double>> values;
    std::ranges::transform(inputs, std::back_inserter(values), op::values_of);
    const auto [output, state] = reference_scan(op, sizes, values);
    std::vector<Array> outputs = {op::array_of(data, output), op::array_of({data[0], data[1], sizes.states}, state)};
    outputs.resize(op.has_last_state ? 2 : 1);
    return outputs;
  }
};

/// The spellings differ in what follows C, and in whether softplus is a choice.
bool read_spelling(const onnx::NodeProto& node, SelectiveScan& op) {
  const std::string& domain = node.domain();
  const bool has_gate_input = domain == "mamba_ssm" || domain == "jam" || domain == "wavegen.reuse";
  if (node.op_type() != "SelectiveScan" || !(has_gate_input || domain == "com.depthart" || domain == "crackmamba")) {
    return false;
  }
  op::check_attribute_names(node, {"delta_softplus", "out_float", "batch", "channels", "length", "groups", "states"});
  op::check_arity(node, SelectiveScan::kRequiredInputs, 1, has_gate_input ? 3 : 2, 1);
  op.softplus = op::flag_attribute(node, "delta_softplus", domain == "crackmamba" || domain == "wavegen.reuse");
  op.float32_output = op::flag_attribute(node, "out_float", false);
  op.has_skip = model::has_input(node, 5);
  op.has_gate = has_gate_input && model::has_input(node, 6);
  op.has_bias = model::has_input(node, has_gate_input ? 7 : 6);
  op.has_last_state = model::has_output(node, 1);
  return true;
}

std::unique_ptr<op::Tuned> match(const onnx::NodeProto& node) {
  SelectiveScan op;
  if (op::is_plugin_node(node, SelectiveScan::kName)) {
    op::read_attributes(node, op.attributes());
    const Signature signature = op.signatures().front();
    op::check_arity(node, static_cast<int>(signature.inputs.size()), static_cast<int>(signature.outputs.size()));
  } else if (!read_spelling(node, op)) {
    return nullptr;
  }
  auto tuned = std::make_unique<ScanNode>();
  tuned->op = op;
  for (int input = 0; input < node.input_size(); ++input) {
    if (model::has_input(node, input)) {
      tuned->positions.push_back(input);
    }
  }
  return tuned;
}

}  // namespace

void register_with(plan::Registry& registry) { registry.operators.add_spelling(match); }

}  // namespace plugsmith::selective_scan

// The selective scan of state-space models: its attributes, types and shapes. docs/state-space.md describes it.
#pragma once

#include <vector>

#include "plugsmith/variants.h"
#include "selective_scan/problem.h"

namespace plugsmith::selective_scan {

/// The inputs are u, delta, A, B and C, and then those of D, z and the bias that it has.
struct SelectiveScan : Operator {
  static constexpr const char* kName = "PlugsmithSelectiveScan";
  static constexpr size_t kRequiredInputs = 5;

  bool softplus = false;
  bool has_skip = false;
  bool has_gate = false;
  bool has_bias = false;
  bool float32_output = false;
  bool has_last_state = false;

  std::vector<Attribute> attributes() {
    return {{"softplus", &softplus},
            {"has_skip", &has_skip},
            {"has_gate", &has_gate},
            {"has_bias", &has_bias},
            {"float32_output", &float32_output},
            {"has_last_state", &has_last_state}};
  }

  size_t gate_input() const { return kRequiredInputs + (has_skip ? 1 : 0); }
  size_t bias_input() const { return gate_input() + (has_gate ? 1 : 0); }

  /// A, D and the bias are each float32, or of the data's type.
  std::vector<Signature> signatures() const {
    std::vector<Signature> all;
    for (const DataType type : float_types()) {
      const size_t first = all.size();
      all.push_back(
          {std::vector(bias_input() + (has_bias ? 1 : 0), type), {float32_output ? DataType::kFloat32 : type}});
      all.back().outputs.resize(has_last_state ? 2 : 1, DataType::kFloat32);
      for (const auto& [input, exists] :
           {std::pair<size_t, bool>(2, true), {kRequiredInputs, has_skip}, {bias_input(), has_bias}}) {
        for (size_t index = first, end = all.size(); exists && type != DataType::kFloat32 && index < end; ++index) {
          all.push_back(all[index]);
          all[index].inputs[input] = DataType::kFloat32;
        }
      }
    }
    return all;
  }

  Status shapes(Shapes& shapes) const {
    const Shape& input = shapes.inputs[0];
    const Shape& rates = shapes.inputs[2];
    if (input.rank() != 3 || rates.rank() != 2 || differ(rates[0], input[1]) ||
        differ(min(rates[1], kMostStates), rates[1])) {
      return Status::error("u must be [batch,channels,length], and A [channels,states] with at most ", kMostStates,
                           " states, but they are ", input.text(), " and ", rates.text());
    }
    const Shape& maps = shapes.inputs[3];
    const Shape wanted =
        maps.rank() == 4 ? Shape{input[0], maps[1], rates[1], input[2]} : Shape{input[0], rates[1], input[2]};
    PLUGSMITH_TRY(expect_shape("delta", shapes.inputs[1], input));
    PLUGSMITH_TRY(expect_shape("B", maps, wanted));
    PLUGSMITH_TRY(expect_shape("C", shapes.inputs[4], wanted));
    PLUGSMITH_TRY(has_skip ? expect_shape("D", shapes.inputs[kRequiredInputs], {input[1]}) : Status());
    PLUGSMITH_TRY(has_gate ? expect_shape("z", shapes.inputs[gate_input()], input) : Status());
    PLUGSMITH_TRY(has_bias ? expect_shape("the bias", shapes.inputs[bias_input()], {input[1]}) : Status());
    if (maps.rank() == 4 && (differ(max(maps[1], 1), maps[1]) || differ(floor_mod(input[1], maps[1]), 0))) {
      return Status::error("the channels must be a multiple of the groups, but u is ", input.text(), " and B ",
                           maps.text());
    }
    shapes.outputs[0] = input;
    if (has_last_state) {
      shapes.outputs[1] = {input[0], input[1], rates[1]};
    }
    return {};
  }

  Status enqueue(const Call& call) const {
    const Input& input = call.inputs[0];
    if (std::max(input.extent(0) * input.extent(1), input.extent(2)) >= int64_t{1} << 30) {
      return Status::error("it takes fewer than 2^30 sequences, each shorter than that, but u is ", input.shape.text());
    }
    Problem problem;
    problem.batch = input.extent(0);
    problem.channels = static_cast<int32_t>(input.extent(1));
    problem.groups = static_cast<int32_t>(call.inputs[3].rank() == 4 ? call.inputs[3].extent(1) : 1);
    problem.states = static_cast<int32_t>(call.inputs[2].extent(1));
    problem.length = static_cast<int32_t>(input.extent(2));
    problem.softplus = softplus;
    problem.input = input.data;
    problem.steps = call.inputs[1].data;
    problem.rates = untyped(call.inputs[2]);
    problem.input_maps = call.inputs[3].data;
    problem.output_maps = call.inputs[4].data;
    problem.skip = has_skip ? untyped(call.inputs[kRequiredInputs]) : Untyped();
    problem.gate = has_gate ? call.inputs[gate_input()].data : nullptr;
    problem.bias = has_bias ? untyped(call.inputs[bias_input()]) : Untyped();
    problem.output = call.outputs[0].data;
    problem.has_float32_output = float32_output;
    problem.last_state = has_last_state ? static_cast<float*>(call.outputs[1].data) : nullptr;
    return scan(problem, input.type, call.stream);
  }

 private:
  static Status expect_shape(const char* name, const Shape& found, const Shape& wanted) {
    return differ(found, wanted) ? Status::error(name, " must be ", wanted.text(), ", but is ", found.text())
                                 : Status();
  }
};

}  // namespace plugsmith::selective_scan

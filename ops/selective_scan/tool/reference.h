// The selective scan by its definition, in double precision.
#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "selective_scan/op.h"

namespace plugsmith::selective_scan {

struct Sizes {
  int64_t batch;
  int64_t channels;
  int64_t length;
  int64_t groups;
  int64_t states;
};

/// From the elements of the plugin's inputs to those of the output and of the last state.
inline std::array<std::vector<double>, 2> reference_scan(const SelectiveScan& op, const Sizes& sizes,
                                                         const std::vector<std::vector<double>>& inputs) {
  std::array<std::vector<double>, 2> outputs;
  for (int64_t sequence = 0; sequence < sizes.batch * sizes.channels; ++sequence) {
    const int64_t channel = sequence % sizes.channels;
    const int64_t group = sequence / sizes.channels * sizes.groups + channel * sizes.groups / sizes.channels;
    std::vector<double> states(sizes.states);
    for (int64_t position = 0; position < sizes.length; ++position) {
      const int64_t at = sequence * sizes.length + position;
      double step = inputs[1][at] + (op.has_bias ? inputs[op.bias_input()][channel] : 0);
      step = op.softplus && step <= 20 ? std::log1p(std::exp(step)) : step;
      double result = op.has_skip ? inputs[SelectiveScan::kRequiredInputs][channel] * inputs[0][at] : 0;
      for (int64_t state = 0; state < sizes.states; ++state) {
        const int64_t in_maps = (group * sizes.states + state) * sizes.length + position;
        states[state] *= std::exp(step * inputs[2][channel * sizes.states + state]);
        states[state] += step * inputs[0][at] * inputs[3][in_maps];
        result += states[state] * inputs[4][in_maps];
      }
      const double gate = op.has_gate ? inputs[op.gate_input()][at] : 0;
      outputs[0].push_back(op.has_gate ? result * gate / (1 + std::exp(-gate)) : result);
    }
    outputs[1].insert(outputs[1].end(), states.begin(), states.end());
  }
  return outputs;
}

}  // namespace plugsmith::selective_scan

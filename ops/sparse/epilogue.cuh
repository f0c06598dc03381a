// What follows a convolution's sum.
#pragma once

#include "plugsmith/device/math.h"
#include "sparse/problem.h"

namespace plugsmith::sparse {

/// Applies any activation but the sigmoid. NaN stays NaN.
PLUGSMITH_DEVICE float rectify(const Convolution& problem, float value) {
  const float negative = problem.activation == Activation::kRelu ? 0 : value * problem.alpha;
  return problem.activation != Activation::kNone && value < 0 ? negative : value;
}

/// Stores one element of the output.
template <class T>
PLUGSMITH_DEVICE void finish_element(const Convolution& problem, int32_t row, int channel, float sum) {
  const int64_t offset = int64_t{row} * problem.outputs + channel;
  const float residual =
      problem.residual != nullptr ? static_cast<float>(static_cast<const T*>(problem.residual)[offset]) : 0;
  const float value = sum * problem.affine[channel] + problem.affine[problem.outputs + channel] + residual;
  static_cast<T*>(problem.output)[offset] =
      T(problem.activation == Activation::kSigmoid ? 1 / (1 + expf(-value)) : rectify(problem, value));
}

}  // namespace plugsmith::sparse

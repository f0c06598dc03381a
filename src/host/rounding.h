// A region in which operators make rounding errors of their own, to see how much those matter.
#pragma once

#include "host/precise.h"

namespace plugsmith::host {

/// The reals that an operator reads and writes are moved at random by a few rounding errors, unless it is exact. Only
/// the types and shapes of `inputs` are read.
onnx::FunctionProto with_rounding_errors(const onnx::FunctionProto& region, const std::vector<model::Array>& inputs,
                                         int seed);

/// The relative error of rounding to a 16-bit type; for any other, that of a few steps in float32.
double rounding_error_of(model::Element element);

}  // namespace plugsmith::host

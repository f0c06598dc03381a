// A region in which operators make rounding errors of their own, to see how much those matter.
#pragma once

#include "checks/oracle/precise.h"

namespace plugsmith::checks {

/// The reals that an operator reads and writes are moved at random by a few rounding errors, unless it is exact. Only
/// the types and shapes of `inputs` are read.
onnx::FunctionProto with_rounding_errors(const onnx::FunctionProto& region, const std::vector<model::Array>& inputs,
                                         int seed);

constexpr double kErrorOfUnit = 0x1p-22;

/// Whether runtimes compute the node as a difference of numbers near 1, so that its error is `kErrorOfUnit` at least.
bool cancels(const onnx::NodeProto& node);

/// Whether its weights come from coordinates in float32, whose errors grow with the input's extents.
bool interpolates(const onnx::NodeProto& node);

/// The relative error of rounding to a 16-bit type; for any other, that of a few steps in float32.
double rounding_error_of(model::Element element);

}  // namespace plugsmith::checks

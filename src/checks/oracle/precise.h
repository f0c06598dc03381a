// Forms of a region or a model in which an oracle's own arithmetic does not count against the plugin.
#pragma once

#include "model/graph.h"

namespace plugsmith::checks {

bool is_16_bit_float(int64_t element);

using model::is_one_of;

/// Whether it only moves, selects or compares values, so that all implementations give the same bits.
bool never_rounds(const onnx::NodeProto& node);

/// The region's nodes as a model, with inputs of the types and shapes of `inputs`.
model::Model with_typed_inputs(const onnx::FunctionProto& region, const std::vector<model::Array>& inputs);

/// What is known of the nodes that a region may hold: those that have lowerings.
const model::Inference& region_inference();

/// The region with a seed for each random node. Bernoulli is spelt out, since its function in ONNX draws 1 with the
/// probability 1 - p.
onnx::FunctionProto with_seeds(const onnx::FunctionProto& region);

/// The region with float32 in place of 16-bit floats. A Cast to those still rounds.
onnx::FunctionProto widened(const onnx::FunctionProto& region);

/// The region with int8 weights shifted to uint8 where they multiply uint8, since ONNX Runtime's sums of those saturate
/// on x86 without VNNI. Nothing if there are none. Only the types and shapes of `inputs` are read.
std::optional<onnx::FunctionProto> with_unsigned_weights(const onnx::FunctionProto& region,
                                                         const std::vector<model::Array>& inputs);

/// Does the same to a whole model.
void make_weights_unsigned(model::Model& model, const model::Inference& inference);

/// Has each GridSample whose input and grid differ in type compute in float32, since ONNX Runtime has no such kernel.
/// TorchScript's exporter makes float64 grids of `linspace`.
void sample_in_one_type(model::Model& model, const model::Inference& inference);

}  // namespace plugsmith::checks

// The types that TensorRT computes with in place of a model's: float32 for float64, and before 10.0 int32 for int64.
#pragma once

#include "model/graph.h"
#include "target/release.h"

namespace plugsmith::runtime {

/// Inlines the functions, and makes every node see only values that the target's types can hold, though they keep the
/// model's types. As in TensorRT, integer constants are clamped, and other integers wrap. Says whether the model
/// changed.
bool narrow(model::Model& model, const model::Inference& inference, const target::Target& target);

/// The same for one of the model's outputs.
model::Array narrowed(model::Array output, const target::Target& target);

}  // namespace plugsmith::runtime

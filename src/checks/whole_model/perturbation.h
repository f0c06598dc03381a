// Monte Carlo arithmetic: a model whose operands carry random errors of the size of a rounding. How far its outputs
// then move is how far those of any right implementation may.
#pragma once

#include "runtime/builder_flags.h"

namespace plugsmith::checks {

using runtime::Precision;

/// The type that float32 tensors may be stored in.
model::Element storage_of(Precision precision);

/// Scales each floating-point operand of each node that rounds by a random factor near 1. Nodes that pick by order also
/// get their ties broken at random.
void perturb(model::Model& model, const model::Inference& inference, Precision precision, int seed);

}  // namespace plugsmith::checks

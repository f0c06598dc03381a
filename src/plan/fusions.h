// The nodes that --optimize gives to the compiler, though TensorRT or a tuned plugin could take them.
#pragma once

#include "plan/diagnosis.h"

namespace plugsmith::plan {

/// Whether a boundary would round or widen it.
bool is_costly_to_carry(model::Element element);

/// Whether the node costs about one pass over memory, and a plugin can have its tensors as they are.
bool is_cheap_to_fuse(const model::Site& site, const Options& options);

/// Whether a Loop or a Scan runs a known number of times, over a body that needs nothing from plugsmith.
bool is_plain_loop(const model::Site& site, const Diagnoses& diagnoses);

/// Gives those nodes diagnoses without a remedy, so that regions form around them:
///
/// - A tuned node with cheap neighbours, if a generated kernel is as fast.
/// - Else what makes a tuned node's coordinates from a convolution's result, which would be several layers.
/// - In a model with tuned nodes, a reversal. Such are the cross scans around a selective scan.
/// - A loop whose state can stay in registers.
void select_fusions(const model::Graph& graph, const op::Operators& operators, const Options& options,
                    Examination& found);

}  // namespace plugsmith::plan

// Gives a Loop's body fixed shapes, which TensorRT demands.
//
// A tensor whose shape changes between iterations is never stored. It becomes a function from indices to elements, with
// its extents as ordinary values (ragged.h). That is evaluated where a result has a fixed shape again. What must see
// all elements, such as a sum or a carried value, gets them padded to the largest extents, which a first pass over the
// loop finds.
#pragma once

#include "plan/rewrites/loop_parts.h"

namespace plugsmith::plan {

/// The extents that some of the body's tensors are known to have, as scalars of the graph around it.
using KnownShapes = std::map<std::string, Values>;

/// `body` is the scope that the parts came from. `outer` gets the nodes around the Loop, and `inner` is for its body.
/// If that cannot be done, an Error says why.
void pad_to_fixed_shapes(LoopParts& parts, const model::Site& loop, const model::Scope& body, const KnownShapes& shapes,
                         Writer& outer, Writer& inner);

}  // namespace plugsmith::plan

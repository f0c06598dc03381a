// Attention masks, whose "minus infinity" is the lowest float32, and would be infinite in float16.
#pragma once

#include "plan/registry.h"

namespace plugsmith::plan {

/// Raises such constants to a value that float16 holds even in a sum of several, where they reach only Softmax.
void soften_masks(Planning& planning);

}  // namespace plugsmith::plan

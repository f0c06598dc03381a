// Furthest point sampling as plain PyTorch exports it: some nodes and an ArgMax for each sample.
#pragma once

#include "plan/registry.h"

namespace plugsmith::points {

/// With --optimize it puts the plugin in the place of such a loop, and else reports that as slow.
void replace_unrolled_sampling(plan::Planning& planning);

}  // namespace plugsmith::points

// The forms of its own operators and plugins that TensorRT refuses or gets wrong. docs/tensorrt.md gives the sources.
#pragma once

#include <vector>

#include "target/verdict.h"

namespace plugsmith::target {

/// Adds what holds in any release. Where a type or shape is unknown, the node gets the benefit of the doubt.
void append_restrictions(const model::Site& site, std::vector<Problem>& problems);

}  // namespace plugsmith::target

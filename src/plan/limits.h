// What a release does not allow at a plugin's boundary, and no wiring can make up for.
#pragma once

#include "model/graph.h"
#include "operator/port.h"
#include "target/release.h"

namespace plugsmith::plan {

/// The reason and the remedy if no plugin can stand at the site, or else "".
std::string beyond_limits(const model::Site& site, const target::Target& target);

/// The same for a plugin with this boundary.
std::string beyond_limits(const op::Boundary& boundary, const model::Site& site, const target::Target& target);

constexpr const char* kNarrowedToInt32 =
    "TensorRT 8 has no int64, so those tensors cross as int32; larger values are lost";

/// What the user should know of tensors that cross in a smaller type than their own, if any do.
std::string narrowing_caveat(const op::Boundary& boundary);

}  // namespace plugsmith::plan

// Times each plugin node on the GPU, in a child process.
#pragma once

#include "base/json.h"
#include "host/cases.h"

namespace plugsmith::host {

/// [{"node", "plugin", "gpu", "inputs", "source", "tactic", "plugsmith_us", "floor_us", "bytes"}], with the fastest
/// tactic.
Json bench(const Subject& subject);

/// One of those rows, in this process.
Json time_case(const Plugins& plugins, const Case& test);

}  // namespace plugsmith::host

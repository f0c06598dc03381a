// Times each plugin node on the GPU, in a child process.
#pragma once

#include "base/json.h"
#include "host/cases.h"

namespace plugsmith::host {

/// [{"node", "plugin", "gpu", "inputs", "source", "tactic", "plugsmith_us", "floor_us", "bytes"}], with the fastest
/// tactic.
Json bench(const Subject& subject);

}  // namespace plugsmith::host

// Checks or times the plugins of a model. They run in a child process, which is started again if one kills it.
#pragma once

#include "checks/result.h"
#include "checks/subject.h"

namespace plugsmith::checks {

/// Checks each plugin node by itself.
Result check(const Subject& subject, const Settings& settings);

/// Times each plugin node on the GPU, with its fastest tactic: [{"node", "plugin", "gpu", "inputs", "source",
/// "tactic", "plugsmith_us", "floor_us", "bytes"}].
Json bench(const Subject& subject);

}  // namespace plugsmith::checks

// Compares a rewired model as a whole with the user's original. That covers what no plugin's own
// check sees: patterns, rewrites, inlining, casts at the boundaries, and the target's narrower types.
#pragma once

#include "checks/result.h"
#include "checks/whole_model/baseline.h"

namespace plugsmith::checks {

/// Fills in `result.model`, after the plugins' own checks. It stays empty with neither a baseline nor --expect.
void check_model(const WholeModel& whole, const Settings& settings, Result& result);

}  // namespace plugsmith::checks

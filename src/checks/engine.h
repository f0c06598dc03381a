// Runs a whole engine in the user's TensorRT, where that can be done, and compares its outputs with a reference.
#pragma once

#include "checks/result.h"
#include "checks/settings.h"
#include "host/cases.h"

namespace plugsmith::checks {

/// Fills in `result.engine`. Without a file, an engine is built for the inputs at hand. The reference is the subject's,
/// or else plugsmith's own run of the model, whose plugins `result` has judged.
void check_engine(const host::Subject& subject, const fs::path& engine, const Settings& settings, Result& result);

}  // namespace plugsmith::checks

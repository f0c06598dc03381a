// Compares a rewired model as a whole with the user's original, and then its engine. That covers what no plugin's own
// check sees: patterns, rewrites, inlining, casts at the boundaries, and the target's narrower types.
#pragma once

#include "checks/result.h"
#include "checks/whole_model/baseline.h"
#include "runtime/clients/tensorrt.h"

namespace plugsmith::checks {

/// Fills in `result.model`, after the plugins' own checks. It stays empty with neither a baseline nor --expect.
void check_model(const WholeModel& whole, const Settings& settings, Result& result);

/// How an engine is built, or was.
struct EngineSettings {
  fs::path file;  ///< Without one, an engine is built for the inputs at hand.
  Precision precision = Precision::kTf32;
  runtime::BuilderEffort effort = {};
};

/// The subject's model file and libraries.
runtime::Network network_of(const Subject& subject);

/// Fills in `result.engine`, after the other checks. It is skipped only if no engine can run on this machine, or if
/// nothing says what the outputs should be. Without a baseline that runs, plugsmith's own run of the model stands in.
void check_engine(const WholeModel& whole, runtime::TensorRt& tensorrt, const EngineSettings& engine,
                  const Settings& settings, Result& result);

}  // namespace plugsmith::checks

// Runs a whole engine in the user's TensorRT, and compares its outputs with the original model's.
#pragma once

#include "checks/baseline.h"
#include "checks/result.h"
#include "checks/settings.h"
#include "host/tensorrt.h"

namespace plugsmith::checks {

/// How an engine is built, or was.
struct EngineSettings {
  fs::path file;  ///< Without one, an engine is built for the inputs at hand.
  host::Precision precision = host::Precision::kTf32;
  host::BuilderEffort effort = {};
};

/// The subject's model file and libraries.
host::Network network_of(const host::Subject& subject);

/// Fills in `result.engine`, after the other checks. It is skipped only if no engine can run on this machine, or if
/// nothing says what the outputs should be. Without a baseline that runs, plugsmith's own run of the model stands in.
void check_engine(const WholeModel& whole, host::TensorRt& tensorrt, const EngineSettings& engine,
                  const Settings& settings, Result& result);

}  // namespace plugsmith::checks

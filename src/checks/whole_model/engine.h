// Runs a whole engine in the user's TensorRT, to compare its outputs with the original model's, or to time it.
#pragma once

#include "checks/result.h"
#include "checks/whole_model/model_cases.h"
#include "runtime/clients/tensorrt.h"

namespace plugsmith::checks {

/// How an engine is built, or was.
struct EngineSettings {
  fs::path file;  ///< Without one, an engine is built for the inputs at hand.
  Precision precision = Precision::kTf32;
  runtime::BuilderEffort effort = {};
};

/// The subject's model file and libraries.
runtime::Network network_of(const Subject& subject);

/// Empty if the user has given none.
runtime::InputShapes shapes_of_inputs(const Subject& subject);

/// Has the subject run on the user's inputs if the profile holds them, and on generated ones at its other points.
void keep_to_profile(const runtime::Profile& profile, Subject& subject);

/// What an engine is run on, and should give. It loads the libraries, so it belongs in an isolated process.
class EngineCases {
 public:
  /// Without a baseline that runs, plugsmith's own run of the model stands in.
  explicit EngineCases(const WholeModel& whole);

  /// At least one, though that may have no expected values. The obstacle says what will not be compared.
  const ModelCases& found() const { return found_; }
  std::vector<Arrays> inputs() const;

  const runtime::Plugins& plugins() const { return plugins_; }
  const BaselineRunner& runner() const { return runner_.value(); }

 private:
  runtime::Plugins plugins_;
  Baseline own_run_;
  std::optional<BaselineRunner> runner_;
  ModelCases found_;
};

/// Why no engine of the model can run. Empty if one can.
std::string engine_obstacle(const WholeModel& whole, runtime::TensorRt& tensorrt, bool must_build);

/// Fills in `result.engine`, after the other checks. It is skipped only if no engine can run on this machine, or if
/// nothing says what the outputs should be.
void check_engine(const WholeModel& whole, runtime::TensorRt& tensorrt, const EngineSettings& engine,
                  const Settings& settings, Result& result);

/// As runtime::TensorRt::time, at the profile's optimum, and on the user's inputs if those are of its shapes.
Json time_engine(WholeModel whole, runtime::TensorRt& tensorrt, const EngineSettings& engine,
                 const runtime::Profile& profile);

}  // namespace plugsmith::checks

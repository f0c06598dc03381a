// The inputs on which a whole model is compared with its baseline: the user's, or generated ones that it accepts.
#pragma once

#include "checks/whole_model/baseline.h"

namespace plugsmith::checks {

struct ModelCase {
  Arrays inputs;
  Arrays expected;  ///< By the baseline
  bool is_generated = false;

  /// For messages: "--input", or "generated inputs" with their shapes.
  std::string describe(const onnx::GraphProto& graph) const;
};

struct ModelCases {
  std::vector<ModelCase> cases;
  std::string obstacle;  ///< Why the user's inputs are not among them, or why there are none
};

/// The user's inputs, and generated ones at each of the subject's shapes. With neither, generated ones at as many as
/// `guesses` likely shapes.
ModelCases find_model_cases(const WholeModel& whole, BaselineRunner& runner, const runtime::Plugins& plugins,
                            size_t guesses);

/// What a profile must say to take inputs on which the subject's model runs: see runtime::shapes_of. Nothing if no
/// generated ones will do.
std::optional<runtime::InputShapes> find_usual_shapes(const Subject& subject);

}  // namespace plugsmith::checks

// Holds the outputs of a whole model or of its engine to the baseline and to --expect, and records how that went.
#pragma once

#include "checks/result.h"
#include "checks/whole_model/model_cases.h"

namespace plugsmith::checks {

struct OutputComparison {
  Comparison result;        ///< That of the first output that differs, or else the largest error
  std::string tensor = {};  ///< The name of that output
  int64_t excused = 0;      ///< How many values are outside the tolerance, but no further than the original's own move
};

/// The original's outputs as they are, and with rounding errors that depend on a seed.
struct Sensitivity {
  const Arrays& exact;
  std::function<Arrays(int seed)> perturbed;
};

/// Compares the tensors of `expected`, in sensitivity.cpp. A NaN or an infinity in the place of a number is never
/// excused, and nothing is if the user has set both parts of the tolerance.
OutputComparison compare_outputs(const Arrays& got, const Arrays& expected, const Tolerance& tolerance,
                                 Precision precision, const Sensitivity* sensitivity);

class OutputJudge {
 public:
  /// `owner` is "the model" or "the engine".
  OutputJudge(const Subject& subject, std::string owner, const Tolerance& tolerance, Precision precision)
      : subject_(subject), owner_(std::move(owner)), tolerance_(tolerance), precision_(precision) {}

  /// Where a plugin agrees with ONNX's evaluator and not with ONNX Runtime, so may the whole.
  void admit_evaluator(const Result& plugins);

  /// From now on the outputs may differ from the original's, as after --requantize, and notes say by how much.
  void expect_change(bool does) { expects_change_ = does; }

  /// Compares with the baseline, and for the user's inputs also with --expect. Says whether all agree.
  bool judge(const Arrays& outputs, const ModelCase& test, const BaselineRunner* runner);

  /// The two steps of that, for the baseline. `owner` says whose outputs they are.
  OutputComparison compare_with_baseline(const Arrays& outputs, const ModelCase& test, const BaselineRunner& runner);
  bool record(const OutputComparison& comparison, const std::string& reference, const ModelCase& test,
              const std::string& owner);

  OutputCheck& check() { return check_; }

 private:
  OutputComparison measure_change(const Arrays& outputs, const Arrays& expected, const ModelCase& test);
  OutputComparison compare_with(const Arrays& outputs, const Arrays& expected, const ModelCase& test,
                                const BaselineRunner* runner);

  const Subject& subject_;
  std::string owner_;
  Tolerance tolerance_;
  Precision precision_;
  bool admits_evaluator_ = false;
  bool expects_change_ = false;
  OutputCheck check_;
};

}  // namespace plugsmith::checks

// Holds the outputs of a whole model or of its engine to the baseline and to --expect, and records how that went.
#pragma once

#include "checks/model_cases.h"
#include "checks/result.h"
#include "checks/sensitivity.h"

namespace plugsmith::checks {

class OutputJudge {
 public:
  /// `owner` is "the model" or "the engine".
  OutputJudge(const host::Subject& subject, std::string owner, const Tolerance& tolerance, host::Precision precision)
      : subject_(subject), owner_(std::move(owner)), tolerance_(tolerance), precision_(precision) {}

  /// Where a plugin agrees with ONNX's evaluator and not with ONNX Runtime, so may the whole.
  void admit_evaluator(const Result& plugins);

  /// With the baseline, and for the user's inputs also with --expect. Says whether all agree.
  bool judge(const host::Arrays& outputs, const ModelCase& test, const BaselineRunner* runner);

  OutputCheck& check() { return check_; }

 private:
  OutputComparison compare_with(const host::Arrays& outputs, const host::Arrays& expected, const ModelCase& test,
                                const BaselineRunner* runner) const;
  OutputComparison compare_with_evaluator(const host::Arrays& outputs, const ModelCase& test,
                                          const BaselineRunner& runner, OutputComparison dissent);
  bool record(const OutputComparison& comparison, const std::string& reference, const ModelCase& test);

  const host::Subject& subject_;
  std::string owner_;
  Tolerance tolerance_;
  host::Precision precision_;
  bool admits_evaluator_ = false;
  OutputCheck check_;
};

}  // namespace plugsmith::checks

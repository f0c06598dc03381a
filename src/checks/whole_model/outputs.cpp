#include "checks/whole_model/outputs.h"

#include "base/text.h"

namespace plugsmith::checks {

void OutputJudge::admit_evaluator(const Result& plugins) {
  for (const auto& [name, plugin] : plugins.plugins) {
    admits_evaluator_ |= plugin.oracles.contains(kEvaluator);
  }
}

OutputComparison OutputJudge::compare_with(const Arrays& outputs, const Arrays& expected, const ModelCase& test,
                                           const BaselineRunner* runner) const {
  const auto perturbed = [&](int seed) { return runner->evaluate_perturbed(test.inputs, precision_, seed); };
  const Sensitivity sensitivity{test.expected, perturbed};
  const bool can_perturb = runner != nullptr && !test.expected.empty();
  return compare_outputs(outputs, expected, tolerance_, precision_, can_perturb ? &sensitivity : nullptr);
}

OutputComparison OutputJudge::compare_with_baseline(const Arrays& outputs, const ModelCase& test,
                                                    const BaselineRunner& runner) {
  OutputComparison dissent = compare_with(outputs, test.expected, test, &runner);
  if (dissent.result.kind.empty() || !admits_evaluator_) {
    return dissent;
  }
  constexpr int kSeconds = 60;  // It loops over elements in Python.
  subject_.python->limit_time(kSeconds);
  try {
    const Arrays second = runner.evaluate(test.inputs, runtime::Engine::kReferenceEvaluator);
    Arrays expected = test.expected;
    for (auto& [name, array] : expected) {  // Each of the two has its faults, so each output may agree with either.
      if (!compare_outputs(outputs, {{name, array}}, tolerance_, precision_, nullptr).result.kind.empty()) {
        array = second.at(name);
      }
    }
    if (OutputComparison comparison = compare_with(outputs, expected, test, &runner); comparison.result.kind.empty()) {
      check_.notes.insert("it agrees with onnx.reference, but not with onnxruntime");
      dissent = std::move(comparison);
    }
  } catch (const Error& error) {
    dissent.result.message += fmt::format(" (onnx.reference could not be asked: {})", error.what());
  }
  subject_.python->limit_time(0);
  return dissent;
}

bool OutputJudge::record(const OutputComparison& comparison, const std::string& reference, const ModelCase& test,
                         const std::string& owner) {
  const std::string inputs = test.describe(subject_.model.proto.graph());
  const Comparison& result = comparison.result;
  if (!result.kind.empty()) {
    check_.fail(result.kind == "unwritten" ? "mismatch" : result.kind,
                fmt::format("on {}, against {}, {}'s output {} {}", inputs, reference, owner, quote(comparison.tensor),
                            result.message));
    check_.picture = result.picture;
    return false;
  }
  check_.status = "passed";
  check_.references.insert(reference);
  check_.inputs.insert(inputs);
  check_.max_abs_error = std::max(check_.max_abs_error, result.max_abs_error);
  if (comparison.excused > 0) {
    check_.notes.insert(fmt::format("on {}, rounding errors move the original as much as {} that differ", inputs,
                                    count_of(comparison.excused, "value")));
  }
  return true;
}

bool OutputJudge::judge(const Arrays& outputs, const ModelCase& test, const BaselineRunner* runner) {
  if (subject_.reference.values && !test.is_generated) {
    Arrays expected = *subject_.reference.values;
    std::erase_if(expected, [&](const auto& entry) { return !outputs.contains(entry.first); });
    if (!expected.empty() && !record(compare_with(outputs, expected, test, runner), "--expect", test, owner_)) {
      return false;
    }
  }
  return test.expected.empty() ||
         record(compare_with_baseline(outputs, test, *runner), runner->baseline().name, test, owner_);
}

}  // namespace plugsmith::checks

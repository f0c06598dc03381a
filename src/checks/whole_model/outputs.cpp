#include "checks/whole_model/outputs.h"

#include "base/text.h"

namespace plugsmith::checks {

void OutputJudge::admit_evaluator(const Result& plugins) {
  for (const auto& [name, plugin] : plugins.plugins) {
    admits_evaluator_ |= plugin.oracles.contains(kEvaluator);
  }
}

/// Only an output that is hardly the same any more is a finding.
OutputComparison OutputJudge::measure_change(const Arrays& outputs, const Arrays& expected, const ModelCase& test) {
  constexpr double kLargestShare = 0.5;
  OutputComparison all;
  for (const auto& [name, wanted] : expected) {
    const OutputComparison plain = compare_outputs(outputs, {{name, wanted}}, tolerance_, precision_, nullptr);
    if (plain.result.kind == "shape") {
      return plain;
    }
    double squared_change = 0;
    double squares = 0;
    for (int64_t index = 0; index < wanted.size() && !plain.result.kind.empty(); ++index) {
      squared_change +=
          std::isfinite(wanted.get(index)) ? std::pow(outputs.at(name).get(index) - wanted.get(index), 2) : 0;
      squares += std::isfinite(wanted.get(index)) ? std::pow(wanted.get(index), 2) : 0;
    }
    const double share = squared_change == 0 ? 0 : std::sqrt(squared_change / squares);
    if (!(share <= kLargestShare) && model::is_float(wanted.element)) {
      return plain;
    }
    all.result.max_abs_error = std::max(all.result.max_abs_error, plain.result.max_abs_error);
    check_.notes.insert(
        fmt::format("on {}, --requantize changes {} by at most {:.2g}, and by {:.2g}% in root mean square",
                    test.describe(subject_.model.proto.graph()), quote(name), plain.result.max_abs_error, 100 * share));
  }
  return all;
}

OutputComparison OutputJudge::compare_with(const Arrays& outputs, const Arrays& expected, const ModelCase& test,
                                           const BaselineRunner* runner) {
  if (expects_change_ && !tolerance_.rtol && !tolerance_.atol) {
    return measure_change(outputs, expected, test);
  }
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
    check_.notes.insert(
        fmt::format("on {}, the original is sensitive: rounding errors move it as much as {} that differ", inputs,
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

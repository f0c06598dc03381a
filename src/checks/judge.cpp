#include "checks/judge.h"

namespace plugsmith::checks {
namespace {

constexpr int64_t kMostOfVariantForEvaluator = 2000;

constexpr int kMostTrials = 16;

/// The plugin and the oracle both err, and a few trials do not find the worst.
constexpr double kMarginOfAllowance = 4;

double movement(double moved, double expected) {
  if (moved == expected || (std::isnan(moved) && std::isnan(expected))) {
    return 0;
  }
  return std::isfinite(moved - expected) ? std::abs(moved - expected) : INFINITY;
}

/// A right plugin may be as far from the oracle as that moves under rounding errors. See Semantics::perturbed.
void raise_allowances(const Outputs& expected, const std::vector<Outputs>& perturbed, Outputs& allowances) {
  for (size_t output = 0; output < expected.size(); ++output) {
    const auto is_comparable = [&](const Outputs& one) {
      return one[output].element != onnx::TensorProto::UNDEFINED && one[output].extents == expected[output].extents;
    };
    if (perturbed.empty() || !std::ranges::all_of(perturbed, is_comparable)) {
      continue;
    }
    for (int64_t index = 0, count = expected[output].size(); index < count; ++index) {
      double moved = INFINITY;
      for (const Outputs& one : perturbed) {
        moved = std::min(moved, movement(one[output].get(index), expected[output].get(index)));
      }
      allowances[output].set(index, std::max(allowances[output].get(index), kMarginOfAllowance * moved));
    }
  }
}

}  // namespace

Comparison compare_all(const Outputs& got, const Outputs& expected, const Tolerance& tolerance,
                       const std::string& setting, const Outputs& allowances) {
  Comparison all;
  for (size_t index = 0; index < std::min(got.size(), expected.size()); ++index) {
    if (expected[index].element == onnx::TensorProto::UNDEFINED) {
      continue;
    }
    Comparison one =
        compare(got[index], expected[index], tolerance, index < allowances.size() ? allowances[index] : model::Array());
    if (!one.kind.empty()) {
      one.message = fmt::format("output {}{} {}", index, setting, one.message);
      return one;
    }
    all.max_abs_error = std::max(all.max_abs_error, one.max_abs_error);
  }
  return all;
}

Judge::Judge(const Case& test, const Tolerance& tolerance, Python& python)
    : test_(test), tolerance_(tolerance), python_(python) {
  if (test.oracle) {
    oracles_ = {*test.oracle};
  } else if (!test.semantics.is_random()) {
    inputs_ = test.semantics.own_inputs(on_host(test.inputs));
    oracles_ = test.semantics.oracles(inputs_, python,
                                      test.variant.empty() ? kMostElementsForEvaluator : kMostOfVariantForEvaluator);
  }
  independent_ = std::ranges::count_if(oracles_, &Oracle::is_independent);
}

const Outputs* Judge::answer(size_t oracle) {
  const auto [entry, is_new] = answers_.try_emplace(oracle);
  std::optional<Outputs>& outputs = entry->second;
  if (is_new) {
    set_activity("asking the oracle");
    outputs = oracles_[oracle].outputs();
    if (outputs && !test_.oracle && test_.source == kFromGenerated && !test_.semantics.declares_outputs(*outputs)) {
      outputs.reset();  // The invented inputs are not ones that the model is for.
    }
  }
  return outputs ? &*outputs : nullptr;
}

const Outputs* Judge::expected() {
  const Outputs* outputs = nullptr;
  for (size_t oracle = 0; oracle < oracles_.size() && outputs == nullptr; ++oracle) {
    outputs = answer(oracle);
  }
  return outputs;
}

void Judge::check_shapes(const std::vector<runtime::TensorSpec>& declared) {
  const Outputs* outputs = test_.semantics.contract().has_spare_rows() ? nullptr : expected();
  for (size_t index = 0; outputs != nullptr && index < std::min(outputs->size(), declared.size()); ++index) {
    const model::Array& wanted = (*outputs)[index];
    model::Extents extents = declared[index].extents;
    for (const auto& [axis, output] : declared[index].size_outputs) {
      extents[axis] = axis < wanted.rank() ? std::min(wanted.extents[axis], extents[axis]) : extents[axis];
    }
    if (wanted.element != onnx::TensorProto::UNDEFINED && extents != wanted.extents) {
      throw Flaw("shape", fmt::format("its shape rule gives output {} the shape {}, but the reference's is {}", index,
                                      model::text_of(declared[index].extents), model::text_of(wanted.extents)));
    }
  }
}

Comparison Judge::compare_runs(const std::vector<Run>& runs, const Outputs& expected, const Outputs& allowances) const {
  Comparison all;
  for (const Run& run : runs) {
    if (&run != &runs.front() && are_identical(run.outputs, runs.front().outputs)) {
      continue;
    }
    Comparison one = compare_all(run.outputs, expected, tolerance_, run.setting, allowances);
    if (!one.kind.empty()) {
      return one;
    }
    all.max_abs_error = std::max(all.max_abs_error, one.max_abs_error);
  }
  return all;
}

/// The interpreter shares a generated plugin's lowering, but not its schedule.
std::string Judge::blame(const std::vector<Run>& runs) {
  const Outputs* interpreted = oracles_.back().name == kInterpreter ? answer(oracles_.size() - 1) : nullptr;
  if (interpreted == nullptr) {
    return "";
  }
  return compare_runs(runs, *interpreted, allowances_).kind.empty()
             ? "; plugsmith's interpreter agrees with the plugin, so the two read the operator differently"
             : "; plugsmith's interpreter differs from the plugin too, so the fault is in its CUDA";
}

/// Allowances are measured only as far as they may change the verdict.
Comparison Judge::compare_with(size_t oracle, const std::vector<Run>& runs) {
  const Outputs& outputs = *answer(oracle);
  Comparison comparison = compare_runs(runs, outputs, test_.oracle ? allowances_ : Outputs());
  if (comparison.kind != "mismatch" || test_.oracle || tolerance_.atol) {
    return comparison;
  }
  const int64_t wrong = comparison.wrong;
  set_activity("measuring the oracle's sensitivity to rounding");
  Outputs measured;
  for (const model::Array& output : outputs) {
    measured.push_back(model::Array::zeros(onnx::TensorProto::FLOAT, output.extents));
  }
  for (int trial = 1; trial <= kMostTrials && !comparison.kind.empty(); ++trial) {
    raise_allowances(outputs, test_.semantics.perturbed(inputs_, oracles_[oracle].name, trial, python_), measured);
    comparison = compare_runs(runs, outputs, measured);
    if (trial >= 3 && wrong >= 16 && comparison.wrong == wrong) {
      break;  // Rounding explains none of them.
    }
  }
  if (&outputs == expected()) {
    allowances_ = measured;
  }
  return comparison;
}

/// plugsmith's own oracle only stands in for the others. Variants test the kernels, where the usual cases have tested
/// the reading of the operator: there it also replaces the slow evaluator, which is only asked to confirm a dissent.
bool Judge::may_decide(size_t oracle, bool has_dissent) {
  if (test_.variant.empty()) {
    return oracle < independent_ || !has_dissent;
  }
  if (oracle < independent_) {
    return oracle == 0 || has_dissent;
  }
  return !has_dissent || independent_ < 2 || answer(1) == nullptr;
}

void Judge::report_agreement(const Oracle& oracle, double error, const std::string& dissenter, Log& log) const {
  if (!test_.variant.empty()) {
    return;  // Its errors say little, since its values are of other sizes.
  }
  if (const std::string guess = test_.semantics.contract().guess(); !guess.empty() && !test_.oracle) {
    log.note("it computes what plugsmith guesses, which only --expect or --reference can confirm: " + guess);
    return;
  }
  log.agreed(oracle.name, error);
  if (!dissenter.empty()) {
    log.note(fmt::format("it agrees with {}, but not with {}", oracle.name, dissenter));
  } else if (!oracle.caveat.empty()) {
    log.note(oracle.caveat);
  }
}

bool Judge::check_values(const std::vector<Run>& runs, Log& log) {
  Comparison dissent;
  std::string dissenter;
  for (size_t index = 0; index < oracles_.size(); ++index) {
    if (!may_decide(index, !dissenter.empty()) || answer(index) == nullptr) {
      continue;
    }
    const Comparison comparison = compare_with(index, runs);
    if (comparison.kind.empty()) {
      report_agreement(oracles_[index], comparison.max_abs_error, dissenter, log);
      return true;
    }
    if (dissenter.empty()) {
      dissent = comparison;
      dissenter = oracles_[index].name;
    }
  }
  if (!dissenter.empty()) {
    throw Flaw(dissent.kind, fmt::format("against {}, {}{}", dissenter, dissent.message, blame(runs)), dissent.fix,
               dissent.picture);
  }
  return false;
}

bool Judge::check_distribution(const Draw& plugin, Log& log) {
  if (test_.oracle) {
    return false;
  }
  const Sample inputs = test_.semantics.own_inputs(on_host(test_.inputs));
  const std::optional<Oracle> oracle = test_.semantics.random_oracle(inputs, python_);
  const auto draw = [&] {
    set_activity("asking the oracle");
    return oracle->outputs();
  };
  if (!oracle || !draw()) {
    return false;
  }
  const Comparison comparison = compare_distributions(
      plugin, [&] { return draw().value(); }, tolerance_);
  if (!comparison.kind.empty()) {
    throw Flaw(comparison.kind, fmt::format("against {}, {}", oracle->name, comparison.message), comparison.fix);
  }
  report_agreement(*oracle, 0, "", log);
  log.note("its values are random, so their distribution was compared");
  return true;
}

std::optional<std::string> Judge::acceptor() {
  if (!test_.oracle && (oracles_.empty() || !test_.semantics.declares_inputs(inputs_))) {
    return std::nullopt;
  }
  for (size_t index = 0; index < independent_; ++index) {
    const bool validates_shapes = oracles_[index].name != kEvaluator;
    if (validates_shapes && answer(index) != nullptr) {
      return oracles_[index].name;
    }
  }
  return std::nullopt;
}

}  // namespace plugsmith::checks

#include "checks/judge.h"

#include "checks/allowances.h"
#include "host/precise.h"
#include "model/definitions.h"

namespace plugsmith::checks {
namespace {

constexpr int64_t kMostOfVariantForEvaluator = 2000;

/// A kernel of the user's may well compute a tiny result as a difference of numbers near 1.
constexpr double kLeastToleranceOfUsersVariant = 0x1p-22;

bool rounds_to_integers(const onnx::NodeProto& node) {
  return node.op_type().ends_with("QuantizeLinear") || node.op_type().starts_with("QLinear") ||
         node.op_type() == "Resize";
}

bool has_spare_rows(const host::Case& test) { return test.tuned() != nullptr && test.tuned()->has_spare_rows(); }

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

Tolerance tolerance_for(const host::Case& test, Tolerance tolerance) {
  if (test.original != nullptr) {
    tolerance.is_chain = test.tuned() == nullptr || test.tuned()->is_chain() || test.is_users() ||
                         test.node.domain() != model::kPluginDomain;
    tolerance.least_atol = test.is_users() && !test.variant.empty() ? kLeastToleranceOfUsersVariant : 0;
    tolerance.rounds = test.original->has_node(rounds_to_integers);
  }
  return tolerance;
}

Judge::Judge(const host::Case& test, const Tolerance& tolerance, host::Python& python)
    : test_(test), tolerance_(tolerance), python_(python) {
  if (test.oracle) {
    oracles_ = {*test.oracle};
    independent_ = 1;
  } else if (test.original != nullptr && !test.original->has_node(model::is_random)) {
    inputs_ = test.original->own_inputs(on_host(test.inputs));
    oracles_ = foreign_oracles(*test.original, inputs_, python,
                               test.variant.empty() ? host::kMostElementsForEvaluator : kMostOfVariantForEvaluator);
    independent_ = oracles_.size();
    oracles_.push_back(plain_reference(*test.original, inputs_));
  }
}

const Outputs* Judge::answer(size_t oracle) {
  const auto [entry, is_new] = answers_.try_emplace(oracle);
  std::optional<Outputs>& outputs = entry->second;
  if (is_new) {
    set_activity("asking the oracle");
    outputs = oracles_[oracle].outputs();
    if (outputs && !test_.oracle && test_.source == host::kFromGenerated && !test_.original->declares(*outputs)) {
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

void Judge::check_shapes(const std::vector<host::TensorSpec>& declared) {
  const Outputs* outputs = has_spare_rows(test_) ? nullptr : expected();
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
  const bool is_generated = !test_.oracle && test_.tuned() == nullptr && independent_ > 0;
  const Outputs* interpreted = is_generated ? answer(oracles_.size() - 1) : nullptr;
  return interpreted == nullptr ? ""
         : compare_runs(runs, *interpreted, allowances_).kind.empty()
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
  Allowances measured(*test_.original, inputs_, oracles_[oracle].name, outputs, python_);
  for (int trial = 1; trial <= Allowances::kMostTrials && !comparison.kind.empty(); ++trial) {
    measured.add_trial();
    comparison = compare_runs(runs, outputs, measured.values());
    if (trial >= 3 && wrong >= 16 && comparison.wrong == wrong) {
      break;  // Rounding explains none of them.
    }
  }
  if (&outputs == expected()) {
    allowances_ = measured.values();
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

void Judge::report_agreement(const std::string& oracle, double error, const std::string& dissenter, Log& log) const {
  if (!test_.variant.empty()) {
    return;  // Its errors say little, since its values are of other sizes.
  }
  if (const std::string guess = !test_.oracle && test_.tuned() != nullptr ? test_.tuned()->guess() : "";
      !guess.empty()) {
    return log.note(
        fmt::format("it computes what plugsmith guesses, which only --expect or --reference can confirm: {}", guess));
  }
  log.agreed(oracle, error);
  if (!dissenter.empty()) {
    log.note(fmt::format("it agrees with {}, but not with {}", oracle, dissenter));
  } else if (independent_ == 0 && test_.tuned() != nullptr && !has_spare_rows(test_)) {
    log.note("some inputs are NaN or huge, for which ONNX defines no result");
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
      report_agreement(oracles_[index].name, comparison.max_abs_error, dissenter, log);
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
  if (test_.oracle || test_.tuned() != nullptr || test_.original->has_node(model::is_data_dependent)) {
    return false;
  }
  const onnx::FunctionProto seeded = host::with_seeds(*test_.original->function);
  const Outputs inputs = test_.original->own_inputs(on_host(test_.inputs));
  const host::Oracle oracle =
      host::foreign_oracles({&seeded, nullptr}, inputs, python_).front();  // It goes on from its seed.
  const auto draw = [&] {
    set_activity("asking the oracle");
    return oracle.outputs();
  };
  if (!draw()) {
    return false;
  }
  const Comparison comparison = compare_distributions(
      plugin, [&] { return draw().value(); }, tolerance_);
  if (!comparison.kind.empty()) {
    throw Flaw(comparison.kind, fmt::format("against {}, {}", oracle.name, comparison.message), comparison.fix);
  }
  report_agreement(oracle.name, 0, "", log);
  log.note("its values are random, so their distribution was compared");
  return true;
}

std::optional<std::string> Judge::acceptor() {
  if (!test_.oracle && (oracles_.empty() || !test_.original->declares_inputs(inputs_))) {
    return std::nullopt;
  }
  for (size_t index = 0; index < independent_; ++index) {
    const bool validates_shapes = oracles_[index].name != "onnx.reference";
    if (validates_shapes && answer(index) != nullptr) {
      return oracles_[index].name;
    }
  }
  return std::nullopt;
}

}  // namespace plugsmith::checks

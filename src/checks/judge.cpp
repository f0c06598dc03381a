#include "checks/judge.h"

#include "model/definitions.h"

namespace plugsmith::checks {
namespace {

bool rounds_to_integers(const onnx::NodeProto& node) {
  return node.op_type().ends_with("QuantizeLinear") || node.op_type().starts_with("QLinear") ||
         node.op_type() == "Resize";
}

bool has_spare_rows(const host::Case& test) { return test.tuned() != nullptr && test.tuned()->has_spare_rows(); }

}  // namespace

Comparison compare_all(const Outputs& got, const Outputs& expected, const Tolerance& tolerance,
                       const std::string& setting) {
  Comparison all;
  for (size_t index = 0; index < std::min(got.size(), expected.size()); ++index) {
    if (expected[index].element == onnx::TensorProto::UNDEFINED) {
      continue;
    }
    Comparison one = compare(got[index], expected[index], tolerance);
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
    tolerance.rounds = test.original->has_node(rounds_to_integers);
  }
  return tolerance;
}

Judge::Judge(const host::Case& test, const Tolerance& tolerance, host::Python& python)
    : test_(test), tolerance_(tolerance) {
  if (test.oracle) {
    oracles_ = {*test.oracle};
    independent_ = 1;
  } else if (test.original != nullptr && !test.original->has_node(model::is_random)) {
    inputs_ = test.original->own_inputs(on_host(test.inputs));
    oracles_ = foreign_oracles(*test.original, inputs_, python);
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

Comparison Judge::compare_runs(const std::vector<Run>& runs, const Outputs& expected) const {
  Comparison all;
  for (const Run& run : runs) {
    if (&run != &runs.front() && are_identical(run.outputs, runs.front().outputs)) {
      continue;
    }
    Comparison one = compare_all(run.outputs, expected, tolerance_, run.setting);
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
         : compare_runs(runs, *interpreted).kind.empty()
             ? "; plugsmith's interpreter agrees with the plugin, so the two read the operator differently"
             : "; plugsmith's interpreter differs from the plugin too, so the fault is in its CUDA";
}

bool Judge::check_values(const std::vector<Run>& runs, Log& log) {
  Comparison dissent;
  std::string dissenter;
  for (size_t index = 0; index < oracles_.size() && (index < independent_ || dissenter.empty()); ++index) {
    const Outputs* outputs = answer(index);
    if (outputs == nullptr) {
      continue;
    }
    const std::string& name = oracles_[index].name;
    const Comparison comparison = compare_runs(runs, *outputs);
    if (comparison.kind.empty()) {
      log.agreed(name, comparison.max_abs_error);
      if (!dissenter.empty()) {
        log.note(fmt::format("it agrees with {}, but not with {}", name, dissenter));
      } else if (independent_ == 0 && !has_spare_rows(test_)) {
        log.note("some inputs are NaN or huge, for which ONNX defines no result");
      }
      return true;
    }
    if (dissenter.empty()) {
      dissent = comparison;
      dissenter = name;
    }
  }
  if (!dissenter.empty()) {
    throw Flaw(dissent.kind, fmt::format("against {}, {}{}", dissenter, dissent.message, blame(runs)), dissent.fix,
               dissent.picture);
  }
  return false;
}

}  // namespace plugsmith::checks

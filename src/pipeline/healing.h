// Puts the rewired model before the user's own TensorRT, and blames what that refuses or gets wrong, until its engine
// is right.
#pragma once

#include <chrono>

#include "checks/refusals.h"
#include "checks/whole_model/wrong_layers.h"
#include "pipeline/engine_trials.h"
#include "pipeline/lessons.h"

namespace plugsmith::pipeline {

class Healer {
 public:
  /// It adds what it learns to `wanted`. Both must outlive it.
  Healer(EngineTrials& trials, plan::Options& wanted) : trials_(trials), wanted_(wanted) {}

  /// Until TensorRT builds the model. It does nothing if there is no builder.
  void mend_refusals();

  /// Whether there is an engine, and that can run.
  bool can_run() const { return candidate_ != nullptr && trials_.can_run(*candidate_); }

  /// Until that engine agrees with the original model. `checked` says how the plugins fared by themselves.
  checks::OutputCheck mend_results(const checks::Result& checked);

  /// Null unless an engine was built of just the model that the blames lead to.
  std::unique_ptr<Candidate>& candidate() { return candidate_; }

  const Healing& result() const { return result_; }

 private:
  bool is_accepted();
  std::optional<runtime::Refusal> ask(Candidate& candidate, model::Model* part = nullptr);
  bool builds_without_preview(Candidate& candidate);
  void blame_refusal(Candidate& candidate);
  std::vector<size_t> nodes_refused_alike(const Candidate& candidate, const checks::Culprit& culprit);
  bool cure(const checks::WrongLayers& wrong, const std::string& reason);
  bool blame(const Candidate& candidate, size_t site, plan::Blame blame);

  EngineTrials& trials_;
  plan::Options& wanted_;
  std::unique_ptr<Candidate> candidate_;
  std::optional<runtime::Refusal> last_refusal_;  ///< Of a whole model
  std::optional<std::chrono::steady_clock::time_point> first_refusal_;
  std::vector<plan::Blame> stand_ins_;  ///< What only TensorRT-RTX lacks is replaced for it alone.
  std::set<std::string> widened_;       ///< The culprits whose neighbours have been blamed too
  std::map<std::pair<std::string, std::string>, std::string> first_refused_;  ///< Labels, by type and reason
  Healing result_;
};

}  // namespace plugsmith::pipeline

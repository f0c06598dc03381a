// Takes plans to engines in scratch folders, so that `build` can see what the user's own TensorRT makes of each.
#pragma once

#include "checks/whole_model/engine.h"
#include "pipeline/options.h"
#include "pipeline/specs.h"

namespace plugsmith::pipeline {

/// TensorRT cannot be asked about a plan.
struct Untried : Error {
  explicit Untried(const std::string& reason) : Error("{}", reason) {}
};

/// One plan's model and library, and all else that TensorRT needs to build its engine.
struct Candidate {
  Candidate(plan::Plan made, plan::Rewired applied, const plan::Registry& registry);

  std::shared_ptr<ScratchFolder> folder = std::make_shared<ScratchFolder>(fs::temp_directory_path());
  plan::Plan plan;
  plan::Rewired rewired;
  model::Graph graph;               ///< Of the rewired model, in which each node has been given a name of its own
  std::vector<std::string> labels;  ///< By site, as they were before that
  checks::WholeModel whole;
  std::optional<runtime::Profile> profile;
  bool has_guessed_shapes = false;
  checks::EngineSettings engine;
};

class EngineTrials {
 public:
  /// `original` has the user's model, with the shapes of the flags. All must outlive it.
  EngineTrials(const checks::Subject& original, const GivenSpecs& specs, const plan::Naming& naming,
               const Options& options, const BuildOptions& how)
      : original_(original), specs_(specs), naming_(naming), options_(options), how_(how) {}

  runtime::TensorRt& tensorrt() { return tensorrt_; }
  const runtime::TensorRt::Installation& installation() { return tensorrt_.find().value(); }
  const Options& options() const { return options_; }

  plan::Plan plan(const plan::Options& wanted) const;
  std::unique_ptr<Candidate> prepare(plan::Plan plan);

  /// Gives nothing if TensorRT builds it. A part or a variant of the candidate's model may stand for it.
  std::optional<runtime::Refusal> build(Candidate& candidate, model::Model* part = nullptr);

  /// These two need the engine. `checked` says how the plugins fared by themselves.
  checks::OutputCheck compare(Candidate& candidate, const checks::Result& checked);
  double microseconds(const Candidate& candidate);

  /// Whether an engine can run with the candidate's library.
  bool can_run(const Candidate& candidate);

 private:
  bool has_gpu() const;
  fs::path compile(const Candidate& candidate);
  void choose_profile(Candidate& candidate);

  const checks::Subject& original_;
  const GivenSpecs& specs_;
  const plan::Naming& naming_;
  const Options& options_;
  const BuildOptions& how_;

  runtime::TensorRt tensorrt_;
  ScratchFolder scratch_{fs::temp_directory_path()};  ///< For the timing cache that all builds share
  std::optional<runtime::InputShapes> guessed_shapes_;
};

}  // namespace plugsmith::pipeline

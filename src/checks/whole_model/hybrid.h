// A run of a model in which TensorRT computes some nodes, and plugsmith the others.
#pragma once

#include <chrono>

#include "checks/parts.h"
#include "checks/whole_model/engine.h"

namespace plugsmith::checks {

using Deadline = std::chrono::steady_clock::time_point;

/// It loads the libraries, so it belongs in an isolated process. All that it is given must outlive it.
class Hybrid {
 public:
  enum class Outcome {
    kRight,
    kWrong,  ///< The model's outputs differ, or the engine does not run.
    kRefused,
  };

  /// After the deadline, each further build is an Error.
  Hybrid(const WholeModel& whole, const model::Graph& graph, runtime::TensorRt& tensorrt, const EngineSettings& engine,
         const runtime::Profile& profile, const Tolerance& tolerance, Deadline deadline);

  /// Takes the first inputs on which the whole engine is wrong. An Error if there are none, or if plugsmith's own run
  /// is wrong too.
  void choose_case();

  /// `sites` are those of a Part, and `in_float32` those of them that must not be computed in 16 bits.
  Outcome outcome_of(const std::vector<size_t>& sites, const std::vector<size_t>& in_float32 = {});

  /// Whether TensorRT may compute one of the nodes in 16 bits.
  bool has_16_bits(const std::vector<size_t>& sites) const;

  /// The largest finite magnitudes of those tensors, as plugsmith computes them.
  std::map<std::string, double> magnitudes(const std::set<std::string>& tensors) const;

  /// The part with its inputs, and with the outputs that it should have.
  void write_reproducer(const std::vector<size_t>& sites, const fs::path& folder) const;

  const std::string& last_difference() const { return last_difference_; }
  int builds() const { return builds_; }

 private:
  runtime::BuilderFlags flags_for(model::Model& model) const;

  /// By plugsmith, from the case's inputs. `given` has tensors that stand in for their nodes' results.
  Arrays compute(const model::TensorNames& names, const Arrays& given = {}) const;

  /// The part's model, and the values of that model's inputs.
  std::pair<model::Model, Arrays> prepare(const Part& part) const;

  /// How the model's outputs differ from the baseline's. Empty if they agree.
  std::string difference(const Arrays& outputs);

  const WholeModel& whole_;
  const Subject& subject_;
  const model::Graph& graph_;
  runtime::TensorRt& tensorrt_;
  const EngineSettings& engine_;
  const runtime::Profile& profile_;
  const Tolerance& tolerance_;
  Deadline deadline_;

  EngineCases cases_;
  runtime::BuilderFlags flags_;
  const ModelCase* case_ = nullptr;
  std::map<int, Arrays> perturbed_;  ///< The baseline's outputs for that case, by seed
  std::string last_difference_;
  int builds_ = 0;
};

}  // namespace plugsmith::checks

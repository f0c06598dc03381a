// Compares each replacement with the user's own nodes, at the tensors where it hands back to the user's graph. A
// plugin's own check cannot do that for a pattern, a sparse network or a rewrite, and a later node may hide a fault.
#pragma once

#include "checks/whole_model/outputs.h"

namespace plugsmith::checks {

/// The replacements are found by comparing the two graphs, so no record of the plan has to be trusted.
class Replacements {
 public:
  /// The tensors of `hidden` are left out. The subject and the baseline must outlive it.
  Replacements(const Subject& subject, const Baseline& baseline, const model::TensorNames& hidden);

  /// The tensors at which they hand back. Empty if the plugins' own checks cover them all.
  model::TensorNames boundary() const;

  /// Runs the user's nodes on what the rewired model gave its replacements, so that each answers for itself alone.
  /// `values` has the boundary, whose 64-bit tensors are left out if the model `is_narrowed`. A failure goes into
  /// `outputs`, or names the nodes in the one that is there.
  void compare(const Arrays& values, bool is_narrowed, ModelCase test, const BaselineRunner& whole,
               const runtime::Plugins& plugins, OutputJudge& outputs) const;

 private:
  struct Replacement {
    std::string nodes;  ///< The places of the user's nodes
    bool is_checked;    ///< A plugin's own check compares it with those.
  };

  const Subject& subject_;
  const Baseline& baseline_;
  std::map<std::string, Replacement> by_tensor_;
};

}  // namespace plugsmith::checks

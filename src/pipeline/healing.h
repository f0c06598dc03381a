// Puts the rewired model before the user's own TensorRT, and blames what that refuses, until it takes the model.
#pragma once

#include "pipeline/options.h"
#include "pipeline/specs.h"

namespace plugsmith::pipeline {

struct Healing {
  /// "accepted", "parsed" if only the parser could be asked, "refused", or "skipped". Empty if there was nothing to
  /// ask.
  std::string status = {};
  std::string tensorrt = {};  ///< Its name and version
  std::string reason = {};    ///< Why it is not "accepted"
  std::vector<plan::Blame> blames = {};
  int builds = 0;

  bool has_died = false;  ///< In the end TensorRT crashed, hung or ran out of memory.
  std::string log = {};   ///< A file with what TensorRT printed when it refused

  /// Holds the engine, if one was built of just the model that the blames lead to.
  std::shared_ptr<ScratchFolder> scratch = nullptr;
  fs::path engine = {};

  Json json() const;
  std::string text() const;
};

/// The blames in a folder's report.json. `path` is either of the two.
std::vector<plan::Blame> read_blames(const fs::path& path);

/// `original` has the user's model, with the inputs and shapes of the flags. `wanted` may have blames already.
Healing heal(const checks::Subject& original, const GivenSpecs& specs, plan::Options wanted, const plan::Naming& naming,
             const Options& options, const BuildOptions& how);

}  // namespace plugsmith::pipeline

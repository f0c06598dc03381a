// From a model to its plugins: `scan` and `build`, as functions.
#pragma once

#include "checks/result.h"
#include "checks/whole_model/whole_model.h"
#include "pipeline/devices.h"
#include "pipeline/lessons.h"
#include "pipeline/specs.h"

namespace plugsmith::pipeline {

/// The plan that `build` would make. It reads no external data.
plan::Plan scan(const fs::path& model, const Options& options, const plan::Options& wanted = {});

struct Built {
  plan::Plan plan;
  std::vector<plan::Plugin> plugins = {};
  std::string name_space = {};
  checks::Result checked = {};
  Healing healing = {};
  Optimization optimization = {};
  fs::path engine = {};  ///< One of just this model, if `build` has made that. It lasts while the folder is written.
  int status = 0;        ///< As the command's
};

/// How a build's libraries are laid out, and where they go with the model. `build` calls these in order.
class Destination {
 public:
  virtual ~Destination() = default;

  /// May put another target in the place of the one that was named.
  virtual target::Target choose_target(const target::Target& named) { return named; }

  /// Gives the libraries to check, and where. The subject has its model and its inputs, and may be given more shapes.
  /// It is called again if the engine's results or its times lead to another plan.
  virtual runtime::Setup compile(const Built& built, checks::Subject& subject, const GivenSpecs& specs) = 0;

  /// The folder of the sources that those libraries were made from, if there will be one.
  virtual std::string sources() const { return ""; }

  /// May add to the checks, and so change the status.
  virtual void write(Built& built, checks::WholeModel& whole) = 0;
};

/// Plans, rewires, compiles, checks and writes, and mends what TensorRT shows to be amiss. Progress and warnings go to
/// standard error.
Built build(const fs::path& model, Destination& destination, const Options& options, const BuildOptions& how = {});

/// 1 if a node is unresolved, and else as for a check.
int exit_status(const Options& options, const Built& built);

}  // namespace plugsmith::pipeline

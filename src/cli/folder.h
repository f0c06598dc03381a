// An output folder that `build` wrote, opened for the commands that use it.
#pragma once

#include "checks/baseline.h"
#include "cli/commands.h"
#include "cli/specs.h"
#include "host/cases.h"

namespace plugsmith::cli {

class Folder {
 public:
  explicit Folder(const Arguments& arguments);

  model::Model& model() { return model_; }

  // As `build` recorded them.
  target::Target target() const;
  host::Precision precision() const;
  host::InputShapes usual_shapes() const;

  /// What the model must agree with. A Fault if a weight has been changed.
  checks::Baseline baseline() const;

  /// The libraries to load. One that the folder lacks, or that is stale, is compiled from its sources, into the cache.
  host::Setup setup(const std::string& device) const { return setup_on(choose_gpu(device)); }

  /// What `check` and `bench` look at, without inputs. Without --input, it has those of the build's shapes that `kinds`
  /// names. With `renews`, no stale library stays in the folder.
  host::Subject subject(const std::string& device, const std::vector<std::string>& kinds, bool renews = true);

 private:
  /// The GPU's architecture, if the plugins are to run there.
  std::optional<std::string> choose_gpu(const std::string& device) const;

  host::Setup setup_on(const std::optional<std::string>& gpu) const;

  /// Compiles the stale libraries again. One that this machine cannot stand in for is renamed.
  void renew_libraries(const std::optional<std::string>& gpu);

  const Arguments& arguments_;
  fs::path path_;
  Json report_;
  model::Model model_;
  GivenSpecs specs_;
};

}  // namespace plugsmith::cli

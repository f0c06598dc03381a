// An output folder that `build` wrote, opened for the commands that use it.
#pragma once

#include "checks/subject.h"
#include "checks/whole_model/whole_model.h"
#include "pipeline/options.h"
#include "pipeline/specs.h"

namespace plugsmith::pipeline {

class Folder {
 public:
  Folder(fs::path path, const Options& options);

  model::Model& model() { return model_; }
  const plan::Registry& registry() const { return specs_.registry(); }

  // As `build` recorded them.
  target::Target target() const;
  runtime::Precision precision() const;
  bool is_requantized() const { return report_.value("requantized", false); }
  runtime::InputShapes usual_shapes() const;

  /// What the model must agree with. A Fault if a weight has been changed.
  checks::Baseline baseline() const;

  /// The libraries to load. One that the folder lacks, or that is stale, is compiled from its sources, into the cache.
  runtime::Setup setup(const std::string& device) const { return setup_on(choose_gpu(device)); }

  /// What `check` and `bench` look at, without inputs. Without --input, it has those of the build's shapes that `kinds`
  /// names. With `renews`, no stale library stays in the folder.
  checks::Subject subject(const std::string& device, const std::vector<std::string>& kinds, bool renews = true);

 private:
  /// The GPU's architecture, if the plugins are to run there.
  std::optional<std::string> choose_gpu(const std::string& device) const;

  runtime::Setup setup_on(const std::optional<std::string>& gpu) const;

  /// Compiles the stale libraries again. One that this machine cannot stand in for is renamed.
  void renew_libraries(const std::optional<std::string>& gpu);

  const Options& options_;
  fs::path path_;
  Json report_;
  model::Model model_;
  GivenSpecs specs_;
};

}  // namespace plugsmith::pipeline

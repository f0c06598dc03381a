// The specs that a command was given, and the registry in which they answer to their nodes.
#pragma once

#include "project/scaffold.h"
#include "spec/apply.h"

namespace plugsmith::pipeline {

class GivenSpecs {
 public:
  /// Each path is a spec or a scaffold. `more` are those that an output folder keeps, and come second.
  explicit GivenSpecs(const std::vector<std::string>& paths, spec::Specs more = {});

  const plan::Registry& registry() const { return registry_; }
  const spec::Specs& all() const { return specs_; }

  /// Loads a model, and holds it to the specs.
  model::Model load(const fs::path& path) const;

  /// Those whose kernels the user writes in CUDA.
  spec::Specs with_kernels() const;

  /// The kernels that exist, and the files that they include.
  std::vector<fs::path> kernel_files() const;

  /// What the plugins that come from specs add to a library's sources, and to the folder around them. Triton's
  /// kernels are compiled for `architectures`.
  project::Files sources(const std::vector<plan::Plugin>& plugins, const std::vector<std::string>& architectures) const;
  project::Files stored(const std::vector<plan::Plugin>& plugins) const;

 private:
  spec::Specs used_by(const std::vector<plan::Plugin>& plugins) const;

  std::vector<project::SpecSource> sources_;
  spec::Specs specs_;
  mutable std::map<std::pair<std::string, std::vector<std::string>>, project::Files> compiled_;  ///< Triton's
  plan::Registry registry_ = plan::built_in_registry();
};

}  // namespace plugsmith::pipeline

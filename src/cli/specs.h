// The specs that a command was given, which answer to their nodes for as long as this lives.
#pragma once

#include "project/scaffold.h"
#include "spec/node.h"

namespace plugsmith::cli {

class GivenSpecs {
 public:
  /// Each path is a spec or a scaffold. `more` are those that an output folder keeps, and come second.
  explicit GivenSpecs(const std::vector<std::string>& paths, spec::Specs more = {});

  const spec::Specs& all() const { return specs_; }

  /// Those whose kernels the user writes.
  spec::Specs with_kernels() const;

  /// The kernels that exist, and the files that they include.
  std::vector<fs::path> kernel_files() const;

  /// What the plugins that come from specs add to a library's sources, and to the folder around them.
  project::Files sources(const std::vector<plan::Plugin>& plugins) const;
  project::Files stored(const std::vector<plan::Plugin>& plugins) const;

 private:
  spec::Specs used_by(const std::vector<plan::Plugin>& plugins) const;

  std::vector<project::SpecSource> sources_;
  spec::Specs specs_;
  model::UserOperators enlisted_;
};

}  // namespace plugsmith::cli

// An output folder that `build` wrote, opened for the commands that use it.
#pragma once

#include "cli/commands.h"
#include "cli/specs.h"
#include "host/cases.h"

namespace plugsmith::cli {

class Folder {
 public:
  explicit Folder(const Arguments& arguments);

  model::Model& model() { return model_; }

  /// A library that the folder lacks is compiled from its sources, into the cache.
  host::Setup setup(const std::string& device) const;

  /// It has no inputs yet. Without --input, it has those of the build's shapes that `kinds` names.
  host::Subject subject(const std::string& device, const std::vector<std::string>& kinds);

 private:
  const Arguments& arguments_;
  fs::path path_;
  Json report_;
  model::Model model_;
  GivenSpecs specs_;
};

}  // namespace plugsmith::cli

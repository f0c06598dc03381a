// An output folder's README.md: the exact lines that load it.
#pragma once

#include "plan/apply.h"

namespace plugsmith::project {

/// What trtexec needs to build an engine, beside the model and the folder's library.
struct TrtexecLine {
  std::string libraries = {};  ///< The flags that load those of --plugins
  std::string settings;        ///< Such as " --stronglyTyped --optShapes=x:1x3"
  bool has_example_shapes = false;
};

/// Such as " --staticPlugins=./libplugins.so".
std::string trtexec_library_flag(const fs::path& library, const target::Target& target);

/// `cuda` is the release that compiled the GPU's library, if there is one.
std::string readme(const std::vector<plan::Plugin>& plugins, const std::string& name_space, const TrtexecLine& line,
                   const target::Target& target, const std::string& cuda);

}  // namespace plugsmith::project

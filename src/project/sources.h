// The text files of an output folder. They depend on what the model means, never on paths or time.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "plan/rewire.h"

namespace plugsmith::project {

/// Contents by relative path.
using Files = std::map<std::string, std::string>;

/// Everything under src/.
Files library_sources(const std::vector<plan::Plugin>& plugins, const std::string& name_space);

std::string cmake_lists(const Files& sources, const std::vector<std::string>& architectures);

/// `shape_flags` are trtexec's, such as " --optShapes=x:1x3".
std::string readme(const std::vector<plan::Plugin>& plugins, const std::string& name_space,
                   const std::string& shape_flags, bool needs_shapes);

}  // namespace plugsmith::project

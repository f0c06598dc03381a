// The text files of an output folder. They depend on what the model means, never on paths or time.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "plan/rewire.h"

namespace plugsmith::project {

/// Contents by relative path.
using Files = std::map<std::string, std::string>;

constexpr std::string_view kGeneratedFolder = "src/generated/";

/// Everything under src/.
Files library_sources(const std::vector<plan::Plugin>& plugins, const std::string& name_space);

/// As TPAT lays a plugin out: src/NAME.cu is a whole library, beside src/NAME.h and the headers that it needs.
Files tpat_sources(const plan::Plugin& plugin);

std::string cmake_lists(const Files& sources, const std::vector<std::string>& architectures);

/// `shape_flags` are trtexec's, such as " --optShapes=x:1x3".
std::string readme(const std::vector<plan::Plugin>& plugins, const std::string& name_space,
                   const std::string& shape_flags, bool needs_shapes);

}  // namespace plugsmith::project

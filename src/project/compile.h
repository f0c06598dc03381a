// From sources to libraries: in parallel, through the cache, with progress on standard error.
#pragma once

#include <vector>

#include "project/sources.h"
#include "project/toolchain.h"

namespace plugsmith::project {

/// What its #include lines name.
std::vector<std::string> included_names(const std::string& source);

/// One library for each toolchain. They lie in the cache.
std::vector<fs::path> compile(const Files& sources, const std::vector<Toolchain>& toolchains);

}  // namespace plugsmith::project

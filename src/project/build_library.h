// From sources to libraries: in parallel, through the cache, with progress on standard error.
#pragma once

#include <vector>

#include "project/sources.h"
#include "project/toolchain.h"

namespace plugsmith::project {

/// One library for each toolchain. They lie in the cache.
std::vector<fs::path> compile(const Files& sources, const std::vector<Toolchain>& toolchains);

/// Whether a header from outside the project has changed or appeared since this cache compiled the library.
bool has_changed_headers(const fs::path& library);

}  // namespace plugsmith::project

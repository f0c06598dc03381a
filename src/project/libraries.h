// The libraries that an output folder ships, and whether they are still what its sources compile to.
#pragma once

#include "base/json.h"
#include "project/sources.h"

namespace plugsmith::project {

/// Whether the folder has the library `name`, and that was compiled from other sources than those now in src/.
bool is_stale(const fs::path& folder, Json report, const std::string& name);

/// Whether the folder's library `name` is one that plugsmith compiled.
bool is_own_library(const fs::path& folder, Json report, const std::string& name);

/// Puts `library`, which was compiled from `sources`, in the place of the folder's, and says so in the report.
void renew_library(const fs::path& folder, Json& report, const std::string& name, const fs::path& library,
                   const Files& sources);

/// Renames a stale library to NAME.bak, with a warning.
void set_aside(const fs::path& library);

}  // namespace plugsmith::project

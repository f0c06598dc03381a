// What `extract` and `new` share with their spellings for tpg's users.
#pragma once

#include <map>

#include "base/files.h"

namespace plugsmith::cli {

/// Writes the operators' specs as one file, and says so. Gives whether there was anything to write.
bool write_spec(const fs::path& path, const std::vector<std::string>& operators);

/// Takes what project::write_scaffold gives.
void print_kernels(const std::map<fs::path, bool>& kernels);

}  // namespace plugsmith::cli

// The guard that stands before every command: what it will write must not be anything that it reads.
#pragma once

#include <list>
#include <string>

#include "base/files.h"
#include "cli/commands.h"

namespace plugsmith::cli {

/// An Error if `command`, such as "run" or "tpg generate", would replace or remove a file that it is given or reads.
/// For a command that writes its files one by one, gives the locks that keep others out of their folders meanwhile.
std::list<FolderLock> claim_outputs(const std::string& command, const Arguments& arguments);

}  // namespace plugsmith::cli

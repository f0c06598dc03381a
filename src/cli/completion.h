// Shell completion. Each shell's script asks the program, so that the flags are declared only once.
#pragma once

#include <CLI/App.hpp>
#include <string>
#include <vector>

namespace plugsmith::cli {

/// For bash, zsh or fish.
std::string completion_script(const std::string& shell);

/// What the last of `words` may become. With no candidate, the shell offers files.
std::vector<std::string> complete(const CLI::App& app, const std::vector<std::string>& words);

}  // namespace plugsmith::cli

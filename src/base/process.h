// Other programs. Arguments go to them as they are, never through a shell.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace plugsmith {

/// An environment variable. An empty one counts as unset.
std::string environment(const char* name, const std::string& fallback = "");

/// The executable of that name on PATH, or at that path if it has a slash.
std::optional<fs::path> find_program(const std::string& name);

inline std::string this_program() { return fs::read_symlink("/proc/self/exe"); }

/// Starts `command`, whose first word is a path. Each pair of `descriptors` is {ours, the child's}. Each of
/// `variables`, such as "A=b", overrides ours.
pid_t spawn(const std::vector<std::string>& command, const std::vector<std::pair<int, int>>& descriptors,
            const fs::path& folder = {}, const std::vector<std::string>& variables = {});

/// Waits for a child. Gives nothing if it succeeded, else how it ended: "exit status 1", "Segmentation fault".
std::optional<std::string> wait_for(pid_t child);

struct Outcome {
  std::optional<std::string> failure;
  std::string output;  ///< Standard output and standard error together.
};

Outcome run_program(const std::vector<std::string>& command, const fs::path& folder = {},
                    const std::vector<std::string>& variables = {});

}  // namespace plugsmith

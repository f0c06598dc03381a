// Prints one program of a plugin: its Problem, its kernels, and its `workspace` and `enqueue` functions.
#pragma once

#include "compiler/print/host.h"

namespace plugsmith::compiler {

struct Version {
  Code code;
  std::set<std::string> skeletons;
  std::vector<std::string> summaries;
};

Version print_version(const Program& program, Host host, const std::vector<std::string>& output_names,
                      bool stays_small);

}  // namespace plugsmith::compiler

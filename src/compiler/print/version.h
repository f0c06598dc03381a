// Prints one program of a plugin: its Problem, its kernels, and its `workspace` and `enqueue` functions.
#pragma once

#include "compiler/print/symbols.h"
#include "compiler/schedule/kernel.h"

namespace plugsmith::compiler {

struct Version {
  Code code;
  std::set<std::string> skeletons;
  std::vector<std::string> summaries;
};

Version print_version(const Program& program, const Schedules& schedules, Symbols symbols,
                      const std::vector<std::string>& output_names, bool stays_small);

}  // namespace plugsmith::compiler

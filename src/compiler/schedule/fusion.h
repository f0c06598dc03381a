// Decides which stages reach memory, and which share a kernel.
#pragma once

#include "compiler/ir/program.h"

namespace plugsmith::compiler {

/// Removes the stages and stores that no output needs.
void remove_dead_stages(Program& program);

/// Computes a stage where it is read, if that costs less than storing it.
void inline_stages(Program& program);

/// Moves the work after a product or a scan into its sink, and joins stages that run over the same elements.
void merge_stages(Program& program);

/// For each stage, the position of the loop that it is in, or -1.
std::vector<int> loops_of(const Program& program);

}  // namespace plugsmith::compiler

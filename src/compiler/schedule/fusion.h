// Decides which stages reach memory, and which share a kernel.
#pragma once

#include "compiler/ir/program.h"

namespace plugsmith::compiler {

/// Removes the stages and stores that no output needs.
void remove_dead_stages(Program& program);

/// Computes a stage where it is read, if that costs less than storing it.
void inline_stages(Program& program);

/// Moves the work after a product or a scan into its epilogue, and joins stages that run over the same elements.
void merge_stages(Program& program);

}  // namespace plugsmith::compiler

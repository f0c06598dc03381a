// From a lowered program to the one that is printed.
#pragma once

#include "compiler/ir/program.h"

namespace plugsmith::compiler {

/// Afterwards, each stage is one routine's launch, each access has one index, and scratch buffers have their slots.
void schedule(Program& program);

/// All that an index may count up to.
Exprs index_ranges(const Program& program);

}  // namespace plugsmith::compiler

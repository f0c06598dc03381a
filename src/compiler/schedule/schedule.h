// The passes that decide what a lowered program's kernels are, and what memory lies between them.
#pragma once

#include "compiler/ir/program.h"

namespace plugsmith::compiler {

/// A function that is called with each pass's name, and the program after it.
using PassLog = std::function<void(std::string_view pass, const Program& program)>;

/// Afterwards, each stage is one routine's launch, each access has one index, and scratch buffers have their slots.
/// schedule/kernel.h then lays each stage over threads.
void run_passes(Program& program, const PassLog& log = {});

/// All that an index may count up to.
Exprs index_ranges(const Program& program);

}  // namespace plugsmith::compiler

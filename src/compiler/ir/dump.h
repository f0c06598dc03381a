// The IR as text, for people and for snapshots. Dumping makes no expression, so it changes no later result.
#pragma once

#include "compiler/ir/program.h"

namespace plugsmith::compiler {

/// A line that gives a placeholder its meaning, as in "keep x = ...".
struct Binding {
  std::string keyword;
  Expr placeholder;
  Expr value;
};

/// The buffers in use, the requirements and the stages.
std::string dump_program(const Program& program);

/// One stage, with `bindings` before its stores. `lane` is the variable over a vector's elements, if there is one.
std::string dump_stage(const Stage& stage, const Exprs& lane = {}, const std::vector<Binding>& bindings = {});

}  // namespace plugsmith::compiler

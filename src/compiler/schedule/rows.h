// Which reductions are shared among a team of threads: those that run along memory.
#pragma once

#include "compiler/ir/program.h"

namespace plugsmith::compiler {

/// Reductions of one kind, directly inside one another.
struct Nest {
  explicit Nest(Expr reduction);

  Op combine;
  Exprs variables;
  Exprs shape;
  Expr body;
};

struct RowLayout {
  int rank;  ///< How many leading axes of the stage choose the row. Any others run along it.
  Expr length;
  Exprs reductions;  ///< The reductions, each after those that it needs
};

/// The fewest leading axes of a stage that hold the variables, if the others have `length` elements, or one.
std::optional<int> row_rank(const Stage& stage, const Exprs& variables, Expr length);

std::optional<RowLayout> row_layout(const Stage& stage);

/// Gives each stage with only a few long rows a stage before it, in which many blocks reduce a part each.
void split_long_rows(Program& program);

}  // namespace plugsmith::compiler

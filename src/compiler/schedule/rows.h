// Which reductions are shared among a team of threads: those that run along memory, and those that a whole column of
// the stage needs.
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

/// The axes of a stage that run along a row, from `first` up to `last`. The others choose the row.
struct RowAxes {
  int first;
  int last;

  bool operator==(const RowAxes&) const = default;

  Exprs along(const Stage& stage) const { return stage.variables.slice(first, last); }
  Exprs across(const Stage& stage) const { return stage.variables.slice(0, first) + stage.variables.slice(last); }
  Expr elements(const Stage& stage) const { return extents_of(along(stage)).product(); }

  /// Whether neighbours in memory belong to different rows, which are then called columns.
  bool is_column(const Stage& stage) const { return last < stage.variables.rank(); }
};

struct RowLayout {
  RowAxes axes;
  Expr length;
  Exprs reductions;  ///< The reductions, each after those that it needs
};

/// Axes that have none of the variables, and `length` elements. Failing that, trailing axes with one element will do.
std::optional<RowAxes> row_axes(const Stage& stage, const Exprs& variables, Expr length);

std::optional<RowLayout> row_layout(const Stage& stage);

/// For a stage that reduces rows which read the same elements all along a short axis: the stage without that axis, and
/// with a store for each place on it.
std::optional<Stage> join_rows(const Stage& stage);

/// Gives each stage with only a few long rows a stage before it, in which many blocks reduce a part each.
void split_long_rows(Program& program);

}  // namespace plugsmith::compiler

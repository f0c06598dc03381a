// Reductions across memory, as down the columns of a matrix.
#pragma once

#include "compiler/ir/program.h"

namespace plugsmith::compiler {

/// With few results, a thread for each would leave the GPU idle. So this gives each such reduction a stage before it,
/// in which enough threads reduce a part each. What is left is a reduction along the rows of those parts.
void split_long_columns(Program& program);

/// Whether the stage has such a reduction, over so many elements that fusion should leave it alone to be split.
bool has_large_column(const Program& program, const Stage& stage);

/// The length of the stage's reductions, if the model's extents let a team of threads hold a column in registers.
Expr short_column_length(const Program& program, const Stage& stage);

}  // namespace plugsmith::compiler

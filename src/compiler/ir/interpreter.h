// Runs a program directly, by the plainest method for each routine. It folds constant nodes, and it tells a fault of a
// lowering, which it shares, from a fault of a schedule or a skeleton, which it does not.
#pragma once

#include "compiler/ir/program.h"

namespace plugsmith::compiler {

/// The text of the first, if there is one.
std::optional<std::string> unmet_requirement(const Program& program, const std::vector<model::Array>& inputs);

/// A load outside its buffer, an unmet requirement, or a result of more than `most_elements` is an Error.
std::vector<model::Array> interpret(const Program& program, const std::vector<model::Array>& inputs,
                                    int64_t most_elements);

/// The value of an expression that reads no memory.
Number evaluate(Expr e, const ExprMap<Number>& values);

}  // namespace plugsmith::compiler

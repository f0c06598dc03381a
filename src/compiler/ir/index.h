// The algebra of indices. Each is kept as a polynomial, so equal indices are the same node however they were computed.
//
// A divisor is never negative. Where it is 0 the result is unspecified, since no element of an empty tensor is read.
#pragma once

#include <vector>

#include "compiler/ir/expr.h"

namespace plugsmith::compiler {

/// A coefficient times factors that are neither sums nor products, oldest first.
struct Term {
  int64_t coefficient;
  Exprs factors;

  Expr value() const;
};

/// An index's terms: none for zero. The constant term, if any, comes last.
std::vector<Term> terms_of(Expr index);
Expr sum_of(std::vector<Term> terms);

/// The sum or the product of any number.
Expr combine_indices(Op op, const Exprs& indices);

/// A simpler form of `a op b`, or nothing if no rule applies. For kNegate, `b` is `a`.
Expr simplify_index(Op op, Expr a, Expr b);

/// Whether that can be proved, for every value of the variables.
bool is_non_negative(Expr index);

/// The condition, in the form `x % n == 0` with the smallest n.
Expr is_multiple(Expr index, int64_t unit);

/// An index as `quotient * divisor + rest`, where the quotient takes every term that plainly divides.
struct Division {
  Expr quotient;
  Expr rest;
};
Division split(Expr index, Expr divisor);

}  // namespace plugsmith::compiler

// What a plugin's kernels have in common: the names of its extents and buffers, and expressions in the sdk's Dim.
#pragma once

#include <functional>

#include "compiler/ir/program.h"
#include "compiler/print/code.h"

namespace plugsmith::compiler {

/// An index's terms in Horner's form, as offsets are written by hand.
Text print_sum(Expr index, const std::function<Text(Expr)>& factor);

std::string print_literal(Expr constant);

struct Symbols {
  Names names;
  ExprMap<std::string> extents;  ///< The members of Extents and of Problem
  std::map<const Buffer*, std::string> buffers;

  /// An extent as C++ over Dim. `owner` is what goes before a member, such as "problem.".
  Text dimension(Expr e, std::string_view owner) const;

  /// An extent as an int64_t, where there is a `problem`.
  std::string number(Expr e) const;
  std::string condition(const Exprs& all) const;
};

}  // namespace plugsmith::compiler

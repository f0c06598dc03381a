// Reading and rewriting whole expressions. Each distinct node is handled once.
#pragma once

#include <functional>

#include "compiler/ir/expr.h"

namespace plugsmith::compiler {

/// Parents first. `visit` returns whether to go on into the node's arguments.
void walk(const Exprs& roots, const std::function<bool(Expr)>& visit);

/// The nodes of one kind, outer ones first. It does not look inside extents.
Exprs collect(const Exprs& roots, Op op);

/// The loads in the expressions, be they scalar, streaming or vector.
Exprs loads_in(const Exprs& roots);

/// Rewrites expressions. `replace` gives what stands for a node, or nothing to have it rebuilt from its transformed
/// arguments.
class Transform {
 public:
  explicit Transform(std::function<Expr(Expr)> replace) : replace_(std::move(replace)) {}

  Expr operator()(Expr e);
  Exprs operator()(const Exprs& all);

 private:
  std::function<Expr(Expr)> replace_;
  ExprMap<Expr> done_;
};

inline Expr transform(Expr e, std::function<Expr(Expr)> replace) { return Transform(std::move(replace))(e); }

/// Replaces each of `from` with its counterpart, all at once. Constants in `from` are passed over.
Transform substitution(const Exprs& from, const Exprs& to);
inline Expr substitute(Expr e, const Exprs& from, const Exprs& to) { return substitution(from, to)(e); }

inline bool depends_on(Expr e, Expr variable) { return e->free.contains(variable); }

/// `e` where `guard` holds, and zero elsewhere, without reading memory there.
Expr guarded(Expr e, Expr guard);

}  // namespace plugsmith::compiler

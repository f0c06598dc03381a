#include "compiler/ir/walk.h"

#include <algorithm>
#include <set>

namespace plugsmith::compiler {

void walk(const Exprs& roots, const std::function<bool(Expr)>& visit) {
  std::set<Expr, Older> seen;
  for (Exprs pending(roots.rbegin(), roots.rend()); !pending.empty();) {
    const Expr e = pending.back();
    pending.pop_back();
    if (seen.insert(e).second && visit(e)) {
      pending.insert(pending.end(), e->args.rbegin(), e->args.rend());
    }
  }
}

Exprs collect(const Exprs& roots, Op op) {
  Exprs found;
  walk(roots, [&](Expr e) {
    if (e->op == op) {
      found.push_back(e);
    }
    return e->op != Op::kExtent;
  });
  return found;
}

Exprs loads_in(const Exprs& roots) {
  Exprs found;
  walk(roots, [&](Expr e) {
    if (is_load(e->op)) {
      found.push_back(e);
    }
    return e->op != Op::kExtent;
  });
  return found;
}

Expr Transform::operator()(Expr e) {
  if (const auto found = done_.find(e); found != done_.end()) {
    return found->second;
  }
  Expr result = replace_(e);
  if (!result.defined() && e->op == Op::kReduce) {
    const Expr length = (*this)(extent_of(e->args[0]));
    const Expr bound = same(length, extent_of(e->args[0])) ? e->args[0] : variable(e->args[0]->name, length);
    result = rebuild(
        e, {bound, (*this)(same(bound, e->args[0]) ? e->args[1] : substitute(e->args[1], {e->args[0]}, {bound}))});
  } else if (!result.defined()) {
    result = e->op == Op::kVariable ? e : rebuild(e, (*this)(e->args));
  }
  return done_[e] = result;
}

Exprs Transform::operator()(const Exprs& all) {
  Exprs results;
  for (const Expr& e : all) {
    results.push_back((*this)(e));
  }
  return results;
}

Transform substitution(const Exprs& from, const Exprs& to) {
  ExprMap<Expr> values;
  bool only_variables = true;
  for (int index = 0; index < from.rank(); ++index) {
    if (from[index]->op != Op::kConstant) {
      values[from[index]] = to[index];
      only_variables = only_variables && from[index]->op == Op::kVariable;
    }
  }
  return Transform([=](Expr e) {
    if (const auto found = values.find(e); found != values.end()) {
      return found->second;
    }
    const bool untouched =
        only_variables && std::none_of(e->free.begin(), e->free.end(), [&](Expr v) { return values.contains(v); });
    return untouched ? e : Expr();
  });
}

Expr guarded(Expr e, Expr guard) {
  if (guard.is(1)) {
    return e;
  }
  const Exprs read_anyway = collect({guard}, Op::kLoad);
  Transform protect([&](Expr part) {
    if (read_anyway.contains(part)) {
      return part;
    }
    if (part->op == Op::kLoad) {
      return named(load(*part->buffer, protect(part->args.slice(1)), guard && protect(part->args[0])), part->name);
    }
    return part->reads ? Expr() : part;
  });
  return select(guard, protect(e), Expr(e->type, {}));
}

}  // namespace plugsmith::compiler

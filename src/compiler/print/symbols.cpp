#include "compiler/print/symbols.h"

#include <algorithm>

#include "compiler/ir/index.h"

namespace plugsmith::compiler {
namespace {

Text print_product(const Term& term, const std::function<Text(Expr)>& factor) {
  std::optional<Text> product;
  if (std::abs(term.coefficient) != 1 || term.factors.empty()) {
    product = Text{print_literal(std::abs(std::max(term.coefficient, -INT64_MAX)))};
  }
  Exprs factors = term.factors;
  std::stable_partition(factors.begin(), factors.end(), [](Expr e) { return !e->is_dimension; });
  for (const Expr& e : factors) {
    product = product ? infix(*product, "*", factor(e), Precedence::kProduct) : factor(e);
  }
  return *product;
}

/// The factor that most terms have, if several have one. Of equals, an extent is better, and a later one.
Expr commonest_factor(const std::vector<Term>& terms) {
  Expr best;
  std::tuple<int64_t, bool, int> most = {1, true, INT32_MAX};
  for (const Term& term : terms) {
    for (const Expr& e : term.factors) {
      const std::tuple rank(std::ranges::count_if(terms, [&](const Term& other) { return other.factors.contains(e); }),
                            e->is_dimension, e->id);
      best = rank > most ? e : best;
      most = std::max(most, rank);
    }
  }
  return best;
}

Text print_terms(std::vector<Term> terms, const std::function<Text(Expr)>& factor) {
  std::optional<Text> sum;
  if (const Expr common = commonest_factor(terms); common.defined()) {
    std::vector<Term> inner;
    std::erase_if(terms, [&](const Term& term) {
      const auto found = std::ranges::find_if(term.factors, [&](Expr e) { return same(e, common); });
      if (found != term.factors.end()) {
        inner.push_back({term.coefficient, term.factors.without(found - term.factors.begin())});
      }
      return found != term.factors.end();
    });
    sum = infix(print_terms(inner, factor), "*", factor(common), Precedence::kProduct);
  }
  std::stable_partition(terms.begin(), terms.end(), [](const Term& term) { return term.coefficient > 0; });
  for (const Term& term : terms) {
    const Text product = print_product(term, factor);
    if (sum) {
      sum = infix(*sum, term.coefficient < 0 ? "-" : "+", product, Precedence::kSum);
    } else {
      sum = term.coefficient < 0 ? Text{"0 - " + product.within(Precedence::kProduct), Precedence::kSum} : product;
    }
  }
  return sum.value_or(Text{"0"});
}

/// Whether it says that a number divides an expression.
bool is_divisibility(Expr e) {
  return e->op == Op::kEqual && e->args[0]->op == Op::kModulo && e->args[0]->args[1].integer() && e->args[1].is(0);
}

bool follows_from(Expr condition, Expr other) {
  if (same(condition, other) || !is_divisibility(condition) || !is_divisibility(other)) {
    return false;
  }
  const Division multiple = split(condition->args[0]->args[0], other->args[0]->args[0]);
  return multiple.rest.is(0) && (multiple.quotient * other->args[0]->args[1] % condition->args[0]->args[1]).is(0);
}

}  // namespace

Text print_sum(Expr index, const std::function<Text(Expr)>& factor) { return print_terms(terms_of(index), factor); }

std::string print_literal(Expr constant) {
  const std::string_view type = cpp_name(constant->type);
  if (constant->type == Scalar::kBool) {
    return constant.is(1) ? "true" : "false";
  }
  for (const auto& [combine, name] : {std::pair(Op::kMin, "kHighest"), std::pair(Op::kMax, "kLowest")}) {
    if (same(constant, neutral_of(combine, constant->type)) && !constant.is(0)) {
      return fmt::format("{}<{}>", name, type);
    }
  }
  if (!is_real(constant->type)) {
    const int64_t value = constant->value.integer;
    return constant->type == Scalar::kUint64 || constant->type == Scalar::kUint32
               ? fmt::format("{}U", static_cast<uint64_t>(value))
               : std::to_string(value);
  }
  const double value = constant->value.real;
  const std::string digits =
      constant->type == Scalar::kFloat32 ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
  return std::isnan(value) ? fmt::format("kNan<{}>", type)
                           : digits + (digits.find_first_of(".e") == std::string::npos ? ".0" : "") +
                                 (constant->type == Scalar::kFloat32 ? "F" : "");
}

Text Symbols::dimension(Expr e, std::string_view owner) const {
  if (const auto found = extents.find(e); found != extents.end() || is_width(e)) {
    return {is_width(e) ? "kWidth" : std::string(owner) + found->second};
  }
  const auto part = [&](Expr arg) { return dimension(arg, owner); };
  const auto function = [&](std::string_view name, const Exprs& args) {
    std::vector<std::string> texts;
    std::ranges::transform(args, std::back_inserter(texts), [&](Expr arg) { return part(arg).text; });
    bool has_dim = false;  // Dim's functions are found through an argument.
    walk(args, [&](Expr arg) { return !(has_dim = has_dim || extents.contains(arg)); });
    texts[0] = has_dim ? texts[0] : "Dim(" + texts[0] + ")";
    return Text{fmt::format("{}({})", name, fmt::join(texts, ", "))};
  };
  switch (e->op) {
    case Op::kConstant:
      return {std::to_string(std::max(e->value.integer, -INT64_MAX)),
              e->value.integer < 0 ? Precedence::kUnary : Precedence::kAtom};
    case Op::kAdd:
    case Op::kMultiply: return print_sum(e, part);
    case Op::kDivide: return function("floor_div", e->args);
    case Op::kModulo: return function("floor_mod", e->args);
    case Op::kMin: return function("min", e->args);
    case Op::kOr:
    case Op::kMax: return function("max", e->args);
    case Op::kAnd: return infix(part(e->args[0]), "*", part(e->args[1]), Precedence::kProduct);
    case Op::kLess: return function("less", e->args);
    case Op::kLessEqual: return function("less", {as_index(e->args[0]) - 1, e->args[1]});
    case Op::kEqual: return function("equal", e->args);
    case Op::kXor: return part(e->args[0] != e->args[1]);
    case Op::kNot: return infix({"1"}, "-", part(e->args[0]), Precedence::kSum);
    case Op::kSelect: return function("choose", e->args);
    case Op::kExtent:
    case Op::kCast: return part(e->args[0]);
    default: throw std::logic_error("an extent is not a dimension");
  }
}

std::string Symbols::number(Expr e) const {
  return e.integer() ? print_literal(e) : "number(" + dimension(e, "problem.").text + ")";
}

std::string Symbols::condition(const Exprs& all) const {
  std::vector<std::string> texts;
  for (const Expr& e : all) {
    std::string text;
    if (e.integer()) {
      text = print_literal(e);
    } else if (is_divisibility(e)) {
      text = fmt::format("{} % {} == 0", number(e->args[0]->args[0]), number(e->args[0]->args[1]));
    } else if (e->op == Op::kEqual) {
      text = fmt::format("{} == {}", number(e->args[0]), number(e->args[1]));
    } else {
      text = number(e) + " != 0";
    }
    if (!e.is(1) && std::ranges::count(texts, text) == 0 &&
        std::ranges::none_of(all, [&](Expr other) { return follows_from(e, other); })) {
      texts.push_back(text);
    }
  }
  return fmt::format("{}", fmt::join(texts, " && "));
}

}  // namespace plugsmith::compiler

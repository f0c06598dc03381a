#include "compiler/ir/index.h"

#include <algorithm>
#include <numeric>

namespace plugsmith::compiler {
namespace {

Expr make(Op op, Exprs args) { return Arena::intern({.op = op, .type = Scalar::kIndex, .args = std::move(args)}); }

int64_t wrapping_product(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) * b); }

std::vector<Term> multiply_terms(const std::vector<Term>& a, const std::vector<Term>& b) {
  std::vector<Term> terms;
  for (const Term& left : a) {
    for (const Term& right : b) {
      Term& term = terms.emplace_back(Term{wrapping_product(left.coefficient, right.coefficient), {}});
      std::merge(left.factors.begin(), left.factors.end(), right.factors.begin(), right.factors.end(),
                 std::back_inserter(term.factors), Older());
    }
  }
  return terms;
}

std::vector<Term> collected(std::vector<Term> terms) {
  std::sort(terms.begin(), terms.end(), [](const Term& a, const Term& b) {
    return a.factors.size() != b.factors.size()
               ? a.factors.size() > b.factors.size()
               : std::lexicographical_compare(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                                              Older());
  });
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (!merged.empty() && same(merged.back().factors, term.factors)) {
      merged.back().coefficient =
          static_cast<int64_t>(static_cast<uint64_t>(merged.back().coefficient) + term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  return merged;
}

/// The terms, with one factor of one of them replaced.
std::vector<Term> replacing(std::vector<Term> terms, size_t term, int factor, Expr value) {
  const std::vector<Term> added =
      multiply_terms({{terms[term].coefficient, terms[term].factors.without(factor)}}, terms_of(value));
  terms.erase(terms.begin() + static_cast<int64_t>(term));
  terms.insert(terms.end(), added.begin(), added.end());
  return collected(std::move(terms));
}

bool mentions(const std::vector<Term>& terms, Expr factor) {
  return std::any_of(terms.begin(), terms.end(), [&](const Term& term) { return term.factors.contains(factor); });
}

/// x / q * q + x % q is x, at any scale. This is what undoes a reshape.
bool rejoin(std::vector<Term>& terms) {
  for (size_t term = 0; term < terms.size(); ++term) {
    for (int factor = 0; factor < terms[term].factors.rank(); ++factor) {
      const Expr rest = terms[term].factors[factor];
      if (rest->op != Op::kModulo || !mentions(terms, rest->quotient)) {
        continue;
      }
      auto joined = replacing(terms, term, factor, rest->args[0] - rest->args[1] * rest->quotient);
      if (!mentions(joined, rest->quotient)) {
        terms = std::move(joined);
        return true;
      }
    }
  }
  return false;
}

/// What a factor is at most, or at least, in simpler expressions. Each one holds by itself.
Exprs bounds_of(Expr factor, bool upper) {
  switch (factor->op) {
    case Op::kVariable: return factor->args.empty() ? Exprs() : Exprs{upper ? factor->args[0] - 1 : Expr(0)};
    case Op::kModulo: return {upper ? factor->args[1] - 1 : Expr(0)};
    case Op::kExtent: return is_given(factor) ? Exprs() : factor->args;
    case Op::kMin: return upper ? factor->args : Exprs();
    case Op::kMax: return upper ? Exprs() : factor->args;
    case Op::kDivide:
      if (upper && factor->args[0]->op == Op::kVariable && !factor->args[0]->args.empty()) {
        const Division whole = split(extent_of(factor->args[0]), factor->args[1]);
        return whole.rest.is(0) ? Exprs{whole.quotient - 1} : Exprs();
      }
      return {};
    default: return {};
  }
}

class Prover {
 public:
  bool non_negative(Expr index) {
    if (index->least >= 0 || index->most < 0 || --steps_ < 0) {
      return index->least >= 0;
    }
    const std::vector<Term> terms = terms_of(index);
    std::vector<std::pair<size_t, int>> places;
    for (size_t term = 0; term < terms.size(); ++term) {
      for (int factor = 0; factor < terms[term].factors.rank(); ++factor) {
        if (terms[term].factors.without(factor).product()->least >= 0) {
          places.emplace_back(term, factor);
        }
      }
    }
    // Variables are bounded by extents, and later expressions by earlier ones, so this order loses least.
    const auto rank = [&](std::pair<size_t, int> place) {
      const Expr factor = terms[place.first].factors[place.second];
      return std::pair(!factor->is_dimension, factor->id);
    };
    std::stable_sort(places.begin(), places.end(), [&](auto a, auto b) { return rank(a) > rank(b); });
    for (const auto& [term, factor] : places) {
      if (const std::optional<bool> proved = eliminate(terms, term, factor)) {
        return *proved;
      }
    }
    return false;
  }

 private:
  /// Tries the proof with a factor replaced by its bound. The result is empty if it has no useful bound.
  std::optional<bool> eliminate(const std::vector<Term>& terms, size_t term, int position) {
    const int64_t coefficient = terms[term].coefficient;
    const Expr factor = terms[term].factors[position];
    const auto holds_with = [&](Expr value) { return non_negative(sum_of(replacing(terms, term, position, value))); };
    if (const Exprs bounds = bounds_of(factor, coefficient < 0); !bounds.empty()) {
      return std::any_of(bounds.begin(), bounds.end(), holds_with);
    }
    if (factor->op == Op::kMin || factor->op == Op::kMax || factor->op == Op::kSelect) {
      return holds_with(factor->args[-1]) && holds_with(factor->args[-2]);
    }
    if (factor->op == Op::kDivide && terms[term].factors.size() == 1 &&
        (std::abs(coefficient) == 1 || factor->args[1].integer())) {
      const Expr dividend = factor->args[0];
      const Expr divisor = factor->args[1];
      const Expr others = divisor * sum_of(replacing(terms, term, position, 0));
      // The sum is an integer, so it is enough that the divisor times it exceeds minus the divisor.
      return non_negative(others + coefficient * (coefficient < 0 ? dividend : dividend - divisor + 1) + divisor - 1);
    }
    if (factor->op == Op::kDivide && coefficient > 0 && non_negative(factor->args[0])) {
      return holds_with(0);
    }
    return std::nullopt;
  }

  int steps_ = 40;
};

bool is_below(Expr index, Expr limit) { return is_non_negative(index) && is_non_negative(limit - 1 - index); }

/// A part of the divisor that the dividend's larger terms share, and its smaller terms stay below.
Expr shared_scale(Expr dividend, Expr divisor) {
  const std::vector<Term> divisor_terms = terms_of(divisor);
  for (const Term& term : divisor_terms.size() == 1 ? terms_of(dividend) : std::vector<Term>()) {
    Term common{std::gcd(term.coefficient, divisor_terms[0].coefficient), {}};
    std::set_intersection(term.factors.begin(), term.factors.end(), divisor_terms[0].factors.begin(),
                          divisor_terms[0].factors.end(), std::back_inserter(common.factors), Older());
    const Expr scale = common.value();
    if (!scale.is(1) && !same(scale, divisor) && is_below(split(dividend, scale).rest, scale)) {
      return scale;
    }
  }
  return {};
}

Expr divide(Expr dividend, Expr divisor) {
  const auto [whole, rest] = split(dividend, divisor);
  if (rest.is(0) || divisor.is(0) || is_below(rest, divisor)) {
    return whole;
  }
  if (const Expr scale = shared_scale(rest, divisor); scale.defined()) {
    return whole + split(rest, scale).quotient / split(divisor, scale).quotient;
  }
  return whole +
         (rest->op == Op::kDivide ? rest->args[0] / (rest->args[1] * divisor) : make(Op::kDivide, {rest, divisor}));
}

Expr modulo(Expr dividend, Expr divisor) {
  const Expr rest = split(dividend, divisor).rest;
  if (rest.is(0) || divisor.is(0) || is_below(rest, divisor)) {
    return divisor.is(0) ? Expr(0) : rest;
  }
  if (const Expr scale = shared_scale(rest, divisor); scale.defined()) {
    const Division parts = split(rest, scale);
    return parts.quotient % split(divisor, scale).quotient * scale + parts.rest;
  }
  if (rest->op == Op::kModulo && split(rest->args[1], divisor).rest.is(0)) {
    return rest->args[0] % divisor;
  }
  const Expr quotient = rest / divisor;
  const Expr result = make(Op::kModulo, {rest, divisor});
  result->quotient = quotient;
  return result;
}

/// `if_below` where a <= b is proved, `if_above` where a >= b is, and else nothing.
Expr by_order(Expr a, Expr b, Expr if_below, Expr if_above) {
  if (is_non_negative(b - a)) {
    return if_below;
  }
  return is_non_negative(a - b) ? if_above : Expr();
}

/// A comparison's value where it can be proved, and else nothing.
Expr compare(Op op, Expr a, Expr b) {
  if (op == Op::kEqual) {
    if ((a < b).is(1) || (b < a).is(1)) {
      return false;
    }
    return (a <= b).is(1) && (b <= a).is(1) ? Expr(true) : Expr();
  }
  if (is_non_negative(op == Op::kLess ? b - a - 1 : b - a)) {
    return true;
  }
  return is_non_negative(op == Op::kLess ? a - b : a - b - 1) ? Expr(false) : Expr();
}

}  // namespace

Expr Term::value() const {
  if (factors.empty() || (coefficient == 1 && factors.size() == 1)) {
    return factors.empty() ? Expr(coefficient) : factors[0];
  }
  return make(Op::kMultiply, coefficient == 1 ? factors : Exprs{coefficient} + factors);
}

std::vector<Term> terms_of(Expr index) {
  std::vector<Term> terms;
  for (const Expr& part : index->op == Op::kAdd ? index->args : Exprs{index}) {
    const Exprs factors = part->op == Op::kMultiply ? part->args : Exprs{part};
    if (!part.is(0)) {
      terms.push_back({factors[0].integer().value_or(1), factors.slice(factors[0].integer() ? 1 : 0)});
    }
  }
  return terms;
}

Expr sum_of(std::vector<Term> terms) {
  terms = collected(std::move(terms));
  while (rejoin(terms)) {
  }
  Exprs parts;
  for (const Term& term : terms) {
    parts.push_back(term.value());
  }
  if (parts.empty()) {
    return 0;
  }
  return parts.size() == 1 ? parts[0] : make(Op::kAdd, std::move(parts));
}

Expr combine_indices(Op op, const Exprs& indices) {
  std::vector<Term> terms = terms_of(indices[0]);
  for (const Expr& index : indices.slice(1)) {
    const std::vector<Term> more = terms_of(index);
    if (op == Op::kAdd) {
      terms.insert(terms.end(), more.begin(), more.end());
    } else {
      terms = multiply_terms(terms, more);
    }
  }
  return sum_of(std::move(terms));
}

Expr simplify_index(Op op, Expr a, Expr b) {
  switch (op) {
    case Op::kAdd:
    case Op::kMultiply: return combine_indices(op, {a, b});
    case Op::kSubtract: return a + b * -1;
    case Op::kNegate: return a * -1;
    case Op::kDivide: return divide(a, b);
    case Op::kModulo: return modulo(a, b);
    case Op::kMin: return by_order(a, b, a, b);
    case Op::kMax: return by_order(b, a, a, b);
    case Op::kLess:
    case Op::kLessEqual:
    case Op::kEqual: return compare(op, a, b);
    default: return {};
  }
}

bool is_non_negative(Expr index) {
  if (!index->is_proved.has_value()) {
    index->is_proved = Prover().non_negative(index);
  }
  return *index->is_proved;
}

Expr is_multiple(Expr index, int64_t unit) {
  index = split(index, unit).rest;
  int64_t common = unit;
  for (const Term& term : terms_of(index)) {
    common = std::gcd(common, term.coefficient);
  }
  return index / common % (unit / common) == 0;
}

Division split(Expr index, Expr divisor) {
  const std::vector<Term> divisor_terms = terms_of(divisor);
  if (divisor_terms.size() != 1 || divisor_terms[0].coefficient < 0) {
    return same(index, divisor) ? Division{1, 0} : Division{0, index};
  }
  const auto& [step, factors] = divisor_terms[0];
  std::vector<Term> quotient;
  std::vector<Term> rest;
  for (const Term& term : terms_of(index)) {
    if (term.coefficient % step == 0 &&
        std::includes(term.factors.begin(), term.factors.end(), factors.begin(), factors.end(), Older())) {
      Term& part = quotient.emplace_back(Term{term.coefficient / step, {}});
      std::set_difference(term.factors.begin(), term.factors.end(), factors.begin(), factors.end(),
                          std::back_inserter(part.factors), Older());
    } else if (term.factors.empty() && factors.empty()) {
      quotient.push_back({(Expr(term.coefficient) / step)->value.integer, {}});
      rest.push_back({(Expr(term.coefficient) % step)->value.integer, {}});
    } else {
      rest.push_back(term);
    }
  }
  return {sum_of(std::move(quotient)), sum_of(std::move(rest))};
}

}  // namespace plugsmith::compiler

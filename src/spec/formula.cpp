#include "spec/formula.h"

#include <cmath>
#include <map>

#include "base/text.h"
#include "compiler/print/code.h"

namespace plugsmith::spec {
namespace {

using Form = Formula::Kind;

constexpr size_t kLongestFormula = 400;
constexpr double kLargestValue = 0x1p56;

const std::map<std::string, Form> kFunctions = {{"ceil_div", Form::kCeilDivide},
                                                {"floor_div", Form::kFloorDivide},
                                                {"floor_mod", Form::kRemainder},
                                                {"max", Form::kMax},
                                                {"min", Form::kMin}};

class FormulaParser {
 public:
  explicit FormulaParser(const Yaml& scalar) : yaml_(scalar), text_(scalar.scalar("a number, a name or a formula")) {}

  Formula parse() {
    if (text_.size() > kLongestFormula) {
      throw yaml_.error("a formula may have {} characters, but this has {}", kLongestFormula, text_.size());
    }
    Formula formula = sum();
    skip_spaces();
    if (at_ < text_.size()) {
      throw mistake("one of + - * / %");
    }
    return formula;
  }

 private:
  Error mistake(std::string_view expected) const {
    return yaml_.error("in {}, expected {} at character {}, but found {}", quote(text_), expected, at_ + 1,
                       at_ < text_.size() ? quote(text_.substr(at_, 12)) : "the end");
  }

  void skip_spaces() { at_ = std::min(text_.find_first_not_of(" \t\n", at_), text_.size()); }

  bool take(std::string_view sign) {
    skip_spaces();
    const bool is_there = std::string_view(text_).substr(at_).starts_with(sign);
    at_ += is_there ? sign.size() : 0;
    return is_there;
  }

  void expect(std::string_view sign) {
    if (!take(sign)) {
      throw mistake(quote(sign));
    }
  }

  static Formula apply(Form kind, Formula a, Formula b) { return {kind, 0, "", {}, {std::move(a), std::move(b)}}; }

  Formula sum() {
    Formula result = product();
    while (true) {
      if (take("+")) {
        result = apply(Form::kSum, std::move(result), product());
      } else if (take("-")) {
        result = apply(Form::kDifference, std::move(result), product());
      } else {
        return result;
      }
    }
  }

  Formula product() {
    Formula result = factor();
    while (true) {
      if (take("*")) {
        result = apply(Form::kProduct, std::move(result), factor());
      } else if (take("//") || take("/")) {
        result = apply(Form::kFloorDivide, std::move(result), factor());
      } else if (take("%")) {
        result = apply(Form::kRemainder, std::move(result), factor());
      } else {
        return result;
      }
    }
  }

  std::string run_of(int (*belongs)(int)) {
    skip_spaces();
    const size_t first = at_;
    while (at_ < text_.size() && (belongs(static_cast<unsigned char>(text_[at_])) != 0)) {
      ++at_;
    }
    return text_.substr(first, at_ - first);
  }

  int64_t number(int64_t most) {
    const size_t first = at_;
    const auto value = parse_integer(run_of(std::isdigit));
    if (!value || *value > most) {
      at_ = first;
      throw mistake(fmt::format("a number up to {}", most));
    }
    return *value;
  }

  Formula factor() {
    if (take("-")) {
      Formula inner = factor();
      return inner.kind == Form::kNumber ? Formula{Form::kNumber, -inner.number}
                                         : apply(Form::kDifference, {}, std::move(inner));
    }
    if (take("(")) {
      Formula inner = sum();
      expect(")");
      return inner;
    }
    if (std::isdigit(static_cast<unsigned char>(text_[at_])) != 0) {
      return {Form::kNumber, number(int64_t{1} << 48)};
    }
    Formula named{Form::kName, 0, run_of([](int letter) { return letter == '_' ? 1 : std::isalnum(letter); })};
    if (named.name.empty()) {
      throw mistake("a number or a name");
    }
    if (take("[")) {
      named.index = number(1 << 16);
      expect("]");
    }
    return !named.index && take("(") ? call(named.name) : named;
  }

  Formula call(const std::string& name) {
    if (!kFunctions.contains(name)) {
      std::vector<std::string> names;
      std::ranges::transform(kFunctions, std::back_inserter(names), [](const auto& entry) { return entry.first; });
      throw yaml_.error("there is no function {}; {}", quote(name), suggestion(name, names));
    }
    Formula first = sum();
    expect(",");
    Formula second = sum();
    expect(")");
    return apply(kFunctions.at(name), std::move(first), std::move(second));
  }

  const Yaml& yaml_;
  const std::string& text_;
  size_t at_ = 0;
};

Dim combine(Form kind, const Dim& a, const Dim& b) {
  switch (kind) {
    case Form::kSum: return a + b;
    case Form::kDifference: return a - b;
    case Form::kProduct: return a * b;
    case Form::kFloorDivide: return floor_div(a, b);
    case Form::kCeilDivide: return ceil_div(a, b);
    case Form::kRemainder: return floor_mod(a, b);
    case Form::kMin: return min(a, b);
    default: return max(a, b);
  }
}

compiler::Text print_formula(const Formula& formula, const std::function<std::string(const Formula&)>& text_of) {
  using compiler::Precedence;
  if (formula.operands.empty()) {
    return {formula.kind == Form::kName ? text_of(formula) : std::to_string(formula.number)};
  }
  compiler::Text a = print_formula(formula.operands[0], text_of);
  const compiler::Text b = print_formula(formula.operands[1], text_of);
  if (formula.operands[0].kind == Form::kNumber && formula.operands[1].kind == Form::kNumber) {
    a = {"Dim(" + a.text + ")"};
  }
  for (const auto& [name, kind] : kFunctions) {
    if (kind == formula.kind) {
      return {fmt::format("{}({}, {})", name, a.text, b.text)};
    }
  }
  return formula.kind == Form::kProduct ? infix(a, "*", b, Precedence::kProduct)
                                        : infix(a, formula.kind == Form::kSum ? "+" : "-", b, Precedence::kSum);
}

}  // namespace

void Formula::for_each_name(const std::function<void(Formula&)>& visit) {
  for (Formula& operand : operands) {
    operand.for_each_name(visit);
  }
  if (kind == Kind::kName) {
    visit(*this);
  }
}

Dim Formula::evaluate(const std::function<Dim(const Formula&)>& value_of) const {
  if (operands.empty()) {
    return kind == Kind::kName ? value_of(*this) : Dim(number);
  }
  const Dim a = operands[0].evaluate(value_of);
  const Dim b = operands[1].evaluate(value_of);
  const double first = std::abs(static_cast<double>(a.value()));
  const double second = std::abs(static_cast<double>(b.value()));
  if ((kind == Kind::kProduct ? first * second : first + second) > kLargestValue) {
    throw Error("a formula of the spec comes to more than 2^56; check it, and the attributes that it reads");
  }
  return combine(kind, a, b);
}

std::string Formula::print(const std::function<std::string(const Formula&)>& text_of) const {
  return print_formula(*this, text_of).text;
}

Formula parse_formula(const Yaml& scalar) { return FormulaParser(scalar).parse(); }

}  // namespace plugsmith::spec

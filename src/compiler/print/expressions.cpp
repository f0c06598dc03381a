// The text of each operation. body.cpp decides where it goes, and whether it gets a name.
#include <algorithm>

#include "compiler/ir/index.h"
#include "compiler/print/body.h"

namespace plugsmith::compiler {
namespace {

struct Sign {
  Op op;
  std::string_view text;
  Precedence level;
};

constexpr Sign kSigns[] = {
    {Op::kAdd, "+", Precedence::kSum},          {Op::kSubtract, "-", Precedence::kSum},
    {Op::kMultiply, "*", Precedence::kProduct}, {Op::kDivide, "/", Precedence::kProduct},
    {Op::kLess, "<", Precedence::kCompare},     {Op::kLessEqual, "<=", Precedence::kCompare},
    {Op::kEqual, "==", Precedence::kCompare},   {Op::kAnd, "&", Precedence::kBits},
    {Op::kOr, "|", Precedence::kBits},          {Op::kXor, "^", Precedence::kBits},
};

/// The value cast back to its type, since C++ computes with narrower integers as int.
Text wrapped(const Text& value, Scalar type) {
  const bool is_narrow = type >= Scalar::kInt8 && type <= Scalar::kUint16;
  return is_narrow ? Text{fmt::format("static_cast<{}>({})", cpp_name(type), value.text)} : value;
}

}  // namespace

Text Body::compose_call(std::string_view name, Expr e, size_t depth) {
  const std::string a = print(e->args[0], depth).text;
  const std::string b = print(e->args[1], depth).text;
  return {is_real(e->type) ? fmt::format("{}({}, {})", name, a, b)
                           : fmt::format("{}<{}>({}, {})", name, cpp_name(e->type), a, b)};
}

Text Body::compose_index(Expr e, size_t depth) {
  if (e->op == Op::kDivide || e->op == Op::kModulo) {
    const Expr divisor = e->args[1];
    if (!divisor->is_dimension || !is_non_negative(e->args[0])) {
      return compose_call(e->op == Op::kDivide ? "floor_quotient" : "floor_remainder", e, depth);
    }
    const Text dividend = print(e->args[0], depth);
    return infix(dividend, e->op == Op::kDivide ? "/" : "%",
                 divisor.integer() ? print(divisor, depth) : Text{member(divisor, true)}, Precedence::kProduct);
  }
  const auto factor = [&](Expr part) { return print(part, depth); };
  const auto parts = [](Expr sum) { return sum->op == Op::kAdd ? sum->args : Exprs{sum}; };
  for (const Expr& shared : shared_sums_) {
    Exprs rest = parts(e);
    std::erase_if(rest, [&](Expr term) { return parts(shared).contains(term); });
    if (!rest.empty() && rest.size() + parts(shared).size() == parts(e).size()) {
      const Expr start = placeholder("start", Scalar::kIndex);
      const Text first = print(shared, depth);
      return print_sum(Arena::intern({.op = Op::kAdd, .type = Scalar::kIndex, .args = Exprs{start} + rest}),
                       [&](Expr part) { return same(part, start) ? first : factor(part); });
    }
  }
  return print_sum(e, factor);
}

Text Body::compose_load(Expr e, size_t depth) {
  const std::string tensor = pointer(e->buffer, false);
  const std::string guard = e->args[0].is(1) ? "" : print(e->args[0], depth).text;
  const Text offset = print(e->args[1], depth);
  if (e->op == Op::kVectorLoad) {
    return {fmt::format("load_lanes<kWidth{}>({}{})",
                        e->value.integer > 1 ? fmt::format(", {} * kWidth", e->value.integer) : "",
                        infix({tensor}, "+", offset, Precedence::kSum).text, guard.empty() ? "" : ", " + guard)};
  }
  if (e->op == Op::kStreamingLoad) {
    return {fmt::format("load_streaming({}, {})", tensor, offset.text)};
  }
  if (!guard.empty()) {
    return {fmt::format("load_if({}, {}, {})", guard, tensor, offset.text)};
  }
  return {
      fmt::format(fmt::runtime(is_narrow_float(e->buffer->element) ? "float({}[{}])" : "{}[{}]"), tensor, offset.text)};
}

Text Body::compose_cast(Expr e, size_t depth) {
  const bool truncates = is_real(e->args[0]->type) && !is_real(e->type);
  return {fmt::format(fmt::runtime(truncates ? "to_integer<{}>({})" : "{}({})"), cpp_name(e->type),
                      print(e->args[0], depth).text)};
}

Text Body::compose(Expr e, size_t depth) {
  const auto part = [&](int index) { return print(e->args[index], depth); };
  const Scalar operands = e->args[-1]->type;
  if (e->type == Scalar::kIndex && e->op >= Op::kAdd && e->op <= Op::kModulo) {
    return compose_index(e, depth);
  }
  switch (e->op) {
    case Op::kLoad:
    case Op::kStreamingLoad:
    case Op::kVectorLoad: return compose_load(e, depth);
    case Op::kKept: return {part(0).text + "(place)"};
    case Op::kLane: {
      const std::array<Text, 2> parts = {part(0), part(1)};
      return {fmt::format("{}[{}]", parts[0].text, parts[1].text)};
    }
    case Op::kCast: return compose_cast(e, depth);
    case Op::kMin: return compose_call("minimum", e, depth);
    case Op::kMax: return compose_call("maximum", e, depth);
    case Op::kModulo: return compose_call("floor_remainder", e, depth);
    case Op::kNegate: return wrapped({"-" + part(0).within(Precedence::kAtom), Precedence::kUnary}, e->type);
    case Op::kNot:
      if (e->args[0]->op == Op::kEqual && uses_[e->args[0]] == 1) {
        const Text left = print(e->args[0]->args[0], depth);
        return infix(left, "!=", print(e->args[0]->args[1], depth), Precedence::kCompare);
      }
      return wrapped({(e->type == Scalar::kBool ? "!" : "~") + part(0).within(Precedence::kAtom), Precedence::kUnary},
                     e->type);
    case Op::kSelect: {
      const std::array<Text, 3> parts = {part(0), part(1), part(2)};
      const Text chosen{fmt::format("{} ? {} : {}", parts[0].within(Precedence::kOr), parts[1].within(Precedence::kOr),
                                    parts[2].text),
                        Precedence::kSelect};
      const bool is_typed = is_real(e->type) || e->args[1]->op != Op::kConstant || e->args[2]->op != Op::kConstant;
      return is_typed ? chosen : Text{fmt::format("{}({})", cpp_name(e->type), chosen.text)};
    }
    case Op::kCall: {
      const std::array<Text, 2> parts = {part(0),
                                         e->function->format.find("{2}") != std::string::npos ? part(1) : Text()};
      return {fmt::format(fmt::runtime(e->function->format), cpp_name(e->type), parts[0].text, parts[1].text,
                          cpp_name(e->args[0]->type))};
    }
    default: break;
  }
  if (e->op == Op::kDivide && !is_real(e->type)) {
    return compose_call("quotient", e, depth);
  }
  const std::array<Text, 2> parts = {part(0), part(1)};
  if (operands == Scalar::kBool && e->op >= Op::kAnd) {
    return e->op == Op::kXor ? infix(parts[0], "!=", parts[1], Precedence::kCompare)
                             : infix(parts[0], e->op == Op::kAnd ? "&&" : "||", parts[1],
                                     e->op == Op::kAnd ? Precedence::kAnd : Precedence::kOr);
  }
  const Sign& sign = *std::ranges::find(kSigns, e->op, &Sign::op);
  return wrapped(infix(parts[0], sign.text, parts[1], sign.level), e->type);
}

}  // namespace plugsmith::compiler

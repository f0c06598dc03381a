// The constructors. index.cpp has the algebra of indices; other types only fold constants and drop what does nothing.
#include "compiler/ir/expr.h"

#include <algorithm>

#include "compiler/ir/index.h"
#include "compiler/ir/program.h"
#include "compiler/ir/walk.h"

namespace plugsmith::compiler {
namespace {

bool is_constant(Expr e) { return e->op == Op::kConstant; }

/// Whether `e` is a constant of this value. Minus zero is not zero here.
bool has_value(Expr e, int value) {
  return is_constant(e) && (is_real(e->type) ? e->value.real == value && !std::signbit(e->value.real) : e.is(value));
}

bool is_literal(Expr e) {
  return (is_constant(e) || (e->op == Op::kSelect && is_literal(e->args[1]) && is_literal(e->args[2]))) &&
         (e->type == Scalar::kIndex || e->type == Scalar::kFloat64);
}

void unify_types(Expr& a, Expr& b) {
  if (a->type == b->type) {
    return;
  }
  if (!is_literal(a) && !is_literal(b)) {
    throw Refusal("it mixes the types {} and {}; check the export", cpp_name(a->type), cpp_name(b->type));
  }
  if (is_literal(a) && (!is_literal(b) || a->type == Scalar::kIndex)) {
    a = cast(a, b->type);
  } else {
    b = cast(b, a->type);
  }
}

std::vector<Number> values_of(const Exprs& constants) {
  std::vector<Number> values;
  for (const Expr& constant : constants) {
    values.push_back(constant->value);
  }
  return values;
}

Expr simplify_logic(Op op, Expr a, Expr b) {
  if (op == Op::kNot && a->op == Op::kNot) {
    return a->args[0];
  }
  if (op == Op::kNot && (a->op == Op::kLess || a->op == Op::kLessEqual) && !is_real(a->args[0]->type)) {
    return apply(a->op == Op::kLess ? Op::kLessEqual : Op::kLess, {a->args[1], a->args[0]});
  }
  if (op != Op::kAnd && op != Op::kOr) {
    return {};
  }
  const int neutral = op == Op::kAnd ? 1 : 0;
  const auto includes = [&](Expr whole, Expr part) { return whole->op == op && whole->args.contains(part); };
  if (a.is(neutral) || b.is(1 - neutral) || same(a, b) || includes(b, a)) {
    return b;
  }
  return b.is(neutral) || a.is(1 - neutral) || includes(a, b) ? a : Expr();
}

/// One load for a choice between two neighbours by an index that is 0 or 1, as where the parts of a complex number are
/// stacked. Nothing for any other choice.
Expr joined_load(Expr condition, Expr first, Expr second) {
  if (condition->op != Op::kLess || !condition->args[1].is(1) || first->op != Op::kLoad || second->op != Op::kLoad ||
      first->buffer != second->buffer || first->args.size() != second->args.size()) {
    return {};
  }
  const Expr which = condition->args[0];
  const auto is_read_at = [&](Expr e, int value) { return substitute(e->args[0], {which}, {value}).is(1); };
  if (which->type != Scalar::kIndex || which->least < 0 || which->most > 1 || !is_read_at(first, 0) ||
      !is_read_at(second, 1)) {
    return {};
  }
  Exprs indices = first->args.slice(1);
  for (int axis = 0; axis < indices.rank(); ++axis) {
    const Expr step = second->args[axis + 1] - indices[axis];
    if (!step.integer()) {
      return {};
    }
    indices[axis] = indices[axis] + step * which;
  }
  return load(*first->buffer, indices);
}

Expr simplify_select(Expr condition, Expr a, Expr b) {
  if (is_constant(condition) || same(a, b)) {
    return condition.is(0) ? b : a;
  }
  if (condition->op == Op::kNot) {
    return select(condition->args[0], b, a);
  }
  const bool is_guarded_load = a->op == Op::kLoad && same(a->args[0], condition) && has_value(b, 0);
  return is_guarded_load ? a : joined_load(condition, a, b);
}

/// Simplifies all arithmetic but that of indices. Adding zero is dropped for floats too, which can only change the sign
/// of a zero.
Expr simplify_arithmetic(Op op, Expr a, Expr b) {
  switch (op) {
    case Op::kAdd: return has_value(a, 0) ? b : has_value(b, 0) ? a : Expr();
    case Op::kSubtract: return has_value(b, 0) ? a : Expr();
    case Op::kMultiply: return has_value(a, 1) ? b : has_value(b, 1) ? a : Expr();
    case Op::kDivide: return has_value(b, 1) ? a : Expr();
    case Op::kMin:
    case Op::kMax:
      return same(a, b) || same(b, neutral_of(op, a->type)) ? a : same(a, neutral_of(op, a->type)) ? b : Expr();
    default: return {};
  }
}

bool is_from_index(Expr e) { return e->type == Scalar::kInt64 && e->op == Op::kCast && e->args[0]->is_dimension; }

/// Exporters compute shapes in int64. Doing that in indices keeps the results symbolic.
Expr as_dimension_arithmetic(Op op, const Exprs& args) {
  const Exprs operands = args.slice(op == Op::kSelect ? 1 : 0);
  const auto qualifies = [](Expr e) {
    return is_from_index(e) || (e->type == Scalar::kInt64 && is_constant(e) && e->value.integer > -kUnbounded &&
                                e->value.integer < kUnbounded);
  };
  if (!std::all_of(operands.begin(), operands.end(), qualifies) || (op >= Op::kAnd && op <= Op::kNot) ||
      (op == Op::kSelect && !args[0]->is_dimension)) {
    return {};
  }
  Exprs indices = op == Op::kSelect ? Exprs{args[0]} : Exprs();
  std::transform(operands.begin(), operands.end(), std::back_inserter(indices), as_index);
  if ((op == Op::kDivide || op == Op::kModulo) && !is_non_negative(indices[1])) {
    return {};
  }
  const Expr result = op != Op::kDivide
                          ? apply(op, indices)
                          : select(indices[0] < 0, -(-indices[0] / max(indices[1], 1)), indices[0] / indices[1]);
  return result->type == Scalar::kIndex ? cast(result, Scalar::kInt64) : result;
}

/// Whether every value of one type is also one of the other.
bool holds_exactly(Scalar wide, Scalar narrow) {
  const auto is_signed = [](Scalar type) { return !cpp_name(type).starts_with('u'); };
  if (narrow == Scalar::kBool || narrow == Scalar::kIndex || wide <= Scalar::kIndex) {
    return narrow == Scalar::kBool || (narrow == Scalar::kIndex && wide == Scalar::kInt64);
  }
  return bytes_of(wide) > bytes_of(narrow) &&
         (is_real(wide) || (!is_real(narrow) && (is_signed(wide) || !is_signed(narrow))));
}

Expr without_extents(Expr e) {
  return transform(e, [](Expr part) {
    if (is_given(part)) {
      return part;
    }
    return part->op == Op::kExtent ? without_extents(part->args[0]) : Expr();
  });
}

/// A simpler form by the rules for the operands' type, or nothing.
Expr simplify(Op op, const Exprs& args) {
  if (op == Op::kSelect) {
    return simplify_select(args[0], args[1], args[2]);
  }
  switch (args[-1]->type) {
    case Scalar::kIndex: return simplify_index(op, args[0], args[-1]);
    case Scalar::kBool: return simplify_logic(op, args[0], args[-1]);
    default: return simplify_arithmetic(op, args[0], args[-1]);
  }
}

/// The operation, folded or simplified where it can be. The operands have one type.
Expr simplified(Op op, Exprs args) {
  const Scalar operands = args[-1]->type;
  const Scalar type = op >= Op::kLess && op <= Op::kEqual ? Scalar::kBool : operands;
  if (std::all_of(args.begin(), args.end(), is_constant)) {
    return {type, evaluate(op, type, operands, values_of(args))};
  }
  Expr simpler = as_dimension_arithmetic(op, args);
  if (!simpler.defined()) {
    simpler = simplify(op, args);
  }
  return simpler.defined() ? simpler : Arena::intern({.op = op, .type = type, .args = std::move(args)});
}

}  // namespace

Expr variable(std::string name, Expr extent) {
  return extent.is(1) ? Expr(0)
                      : Arena::intern({.op = Op::kVariable,
                                       .type = Scalar::kIndex,
                                       .args = {extent},
                                       .value = {Arena::serial()},
                                       .name = std::move(name)});
}

Expr placeholder(std::string name, Scalar type) {
  return Arena::intern({.op = Op::kVariable, .type = type, .value = {Arena::serial()}, .name = std::move(name)});
}

Expr symbol(std::string name, int64_t least) {
  return Arena::intern(
      {.op = Op::kSymbol, .type = Scalar::kIndex, .value = {Arena::serial()}, .least = least, .name = std::move(name)});
}

Expr width_symbol() {
  return Arena::intern({.op = Op::kSymbol, .type = Scalar::kIndex, .value = {-1}, .least = 1, .name = "width"});
}

Expr extent(Expr length) {
  const auto is_factor = [](Expr e) { return e->is_dimension && e->least >= 0 && (e->op <= Op::kExtent); };
  const auto is_plain = [&](Expr e) {
    return is_factor(e) || (e->op == Op::kMultiply && std::all_of(e->args.begin(), e->args.end(), is_factor));
  };
  if (is_plain(length)) {
    return length;
  }
  length = without_extents(length);
  return is_plain(length) ? length : Arena::intern({.op = Op::kExtent, .type = Scalar::kIndex, .args = {length}});
}

Exprs as_extents(Exprs lengths) {
  std::transform(lengths.begin(), lengths.end(), lengths.begin(), extent);
  return lengths;
}

Expr named(Expr e, const std::string& name) {
  if (e->name.empty()) {
    e->name = name;
  }
  return e;
}

Expr apply(Op op, Exprs args) {
  if (args.rank() > 1) {
    unify_types(args[-2], args[-1]);
  }
  if (op == Op::kSelect || args[-1]->type != Scalar::kIndex) {
    return simplified(op, std::move(args));
  }
  Expr& result = Arena::result_of(op, args[0], args[-1]);  // The algebra is costly, and asks the same again and again.
  if (!result.defined()) {
    result = simplified(op, std::move(args));
  }
  return result;
}

Expr cast(Expr e, Scalar type) {
  if (e->type == type) {
    return e;
  }
  if (is_constant(e)) {
    return {type, evaluate(Op::kCast, type, e->type, values_of({e}))};
  }
  if (e->op == Op::kCast && holds_exactly(e->type, e->args[0]->type) &&
      (is_real(e->type) == is_real(e->args[0]->type) || e->args[0]->type == type || is_real(type))) {
    return cast(e->args[0], type);
  }
  if (e->op == Op::kCast && e->args[0]->is_dimension && e->type == Scalar::kInt32 &&
      (type == Scalar::kInt64 || type == Scalar::kIndex)) {
    return cast(e->args[0], type);  // An extent that went through int32
  }
  if (e->op == Op::kSelect && is_literal(e) && !e->is_dimension) {
    return select(e->args[0], cast(e->args[1], type), cast(e->args[2], type));
  }
  return type == Scalar::kBool ? e != 0 : Arena::intern({.op = Op::kCast, .type = type, .args = {e}});
}

Expr call(const Function& function, Exprs args, Scalar type) {
  if (std::all_of(args.begin(), args.end(), is_constant)) {
    return {type, function.evaluate(args[0]->type, values_of(args))};
  }
  return Arena::intern({.op = Op::kCall, .type = type, .args = std::move(args), .function = &function});
}

Expr call(std::string_view function, const Exprs& args, std::optional<Scalar> type) {
  return call(find_function(function), args, type.value_or(args[0]->type));
}

Expr load(Buffer& buffer, const Exprs& indices, Expr guard) {
  const Scalar type = scalar_of(buffer.element);
  if (guard.is(0)) {
    return {type, {}};
  }
  if (buffer.kind == Buffer::Kind::kTable) {
    const auto offset = offset_in(buffer, indices).integer();
    if (offset && *offset >= 0 && *offset < buffer.table.size()) {
      return select(guard, Expr(type, read_number(buffer.table, *offset)), Expr(type, {}));
    }
  }
  return Arena::intern({.op = Op::kLoad, .type = type, .args = Exprs{guard} + indices, .buffer = &buffer});
}

Expr vector_load(Buffer& buffer, Expr guard, Expr start, int64_t length) {
  const Scalar type = scalar_of(buffer.element);
  return Arena::intern(
      {.op = Op::kVectorLoad, .type = type, .args = {guard, start}, .value = {length}, .buffer = &buffer});
}

Expr lane_of(Expr vector, Expr lane) {
  return Arena::intern({.op = Op::kLane, .type = vector->type, .args = {vector, lane}});
}

Expr reduce(Op combine, Expr variable, Expr body) {
  if (variable->op != Op::kVariable) {
    return body;
  }
  return Arena::intern({.op = Op::kReduce, .type = body->type, .args = {variable, body}, .combine = combine});
}

Expr rebuild(Expr e, Exprs args) {
  if (same(e->args, args)) {
    return e;
  }
  Expr result;
  switch (e->op) {
    case Op::kExtent: result = extent(args[0]); break;
    case Op::kLoad: result = load(*e->buffer, args.slice(1), args[0]); break;
    case Op::kStreamingLoad:
    case Op::kVectorLoad:
    case Op::kKept:
    case Op::kLane:
      result = Arena::intern({.op = e->op, .type = e->type, .args = args, .value = e->value, .buffer = e->buffer});
      break;
    case Op::kReduce: result = reduce(e->combine, args[0], args[1]); break;
    case Op::kCast: result = cast(args[0], e->type); break;
    case Op::kCall: result = call(*e->function, std::move(args), e->type); break;
    case Op::kAdd:
    case Op::kMultiply: result = e->type == Scalar::kIndex ? combine_indices(e->op, args) : apply(e->op, args); break;
    default: result = apply(e->op, std::move(args));
  }
  return named(result, e->name);
}

Expr flatten(const Exprs& indices, const Exprs& shape) {
  Expr offset = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    offset = offset * shape[axis] + indices[axis];
  }
  return offset;
}

Exprs unflatten(Expr offset, const Exprs& shape) {
  Exprs indices = shape;
  const auto first =
      std::find_if(shape.begin(), shape.end(), [](Expr extent) { return !extent.is(1); }) - shape.begin();
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    indices[axis] = axis == first ? offset : offset % shape[axis];
    offset = offset / shape[axis];
  }
  return indices;
}

}  // namespace plugsmith::compiler

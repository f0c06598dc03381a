#include "compiler/ir/evaluator.h"

#include <algorithm>

#include "base/text.h"
#include "plugsmith/scalar.h"

namespace plugsmith::compiler {

std::optional<std::string> Evaluator::start(const Program& program, const std::vector<model::Array>& inputs) {
  for (size_t input = 0; input < inputs.size(); ++input) {
    for (int axis = 0; axis < program.inputs[input]->shape.rank(); ++axis) {
      if (const Expr length = program.inputs[input]->shape[axis]; length->op == Op::kSymbol) {
        bind_symbol(length, {inputs[input].extents.at(axis)});
      }
    }
  }
  const auto unmet =
      std::ranges::find_if(program.requirements, [&](const Requirement& own) { return index(own.condition) == 0; });
  return unmet != program.requirements.end() ? std::optional(unmet->text) : std::nullopt;
}

void Evaluator::bind_symbol(Expr symbol, Number value) {
  bind(symbol, value);
  forget();
}

void Evaluator::place(const Exprs& variables, const std::vector<int64_t>& at) {
  for (int axis = 0; axis < variables.rank(); ++axis) {
    if (variables[axis]->op == Op::kVariable) {
      bind(variables[axis], {at[axis]});
    }
  }
}

Number Evaluator::value(Expr e) {
  if (e->op == Op::kConstant) {
    return e->value;
  }
  if (e->op == Op::kVariable || e->op == Op::kSymbol) {
    return slot(e).value;
  }
  int64_t changed = forgotten_;
  for (const Expr& free : e->free) {
    changed = std::max(changed, slot(free).time);
  }
  if (slot(e).time <= changed) {
    const Number computed = compute(e);
    slot(e) = {computed, ++clock_};
  }
  return slot(e).value;
}

bool Evaluator::holds(const Exprs& conditions) {
  return std::ranges::all_of(conditions, [&](Expr condition) { return index(condition) != 0; });
}

model::Extents Evaluator::extents(const Exprs& shape) {
  model::Extents all;
  std::transform(shape.begin(), shape.end(), std::back_inserter(all), [&](Expr e) { return index(e); });
  return all;
}

int64_t Evaluator::offset_of(const Buffer* buffer, std::span<const Expr> indices) {
  int64_t offset = 0;
  for (int axis = 0; axis < std::ssize(indices); ++axis) {
    offset = offset * (axis > 0 ? index(buffer->shape[axis]) : 0) + index(indices[axis]);
  }
  return offset;
}

Number Evaluator::stored_value(const Store& store) {
  return evaluate(Op::kCast, scalar_of(store.buffer->element), store.value->type, std::array{value(store.value)});
}

void Evaluator::check_vector(const Buffer* buffer, int64_t start, int64_t count) {
  const int unit = access_length(static_cast<int>(count), static_cast<int>(model::size_of(buffer->element)));
  if (index(width_symbol()) > 1 && start % unit != 0) {
    throw Error("a vector of {} starts at element {}, which is no multiple of {}", quote(buffer->name), start, unit);
  }
  fetch_(buffer, start);
  fetch_(buffer, start + count - 1);
}

Number Evaluator::load_lane(Expr vector, int64_t lane) {
  if (index(vector->args[0]) == 0) {
    return {};
  }
  const int64_t start = index(vector->args[1]);
  const int64_t count = vector->value.integer * index(width_symbol());
  if (lane < 0 || lane >= count) {
    throw Error("lane {} of a vector of {} was used, but that has {}", lane, quote(vector->buffer->name), count);
  }
  check_vector(vector->buffer, start, count);
  return fetch_(vector->buffer, start + lane);
}

void Evaluator::for_each(std::span<const Expr> variables, const std::function<void()>& body) {
  if (variables.empty()) {
    return body();
  }
  if (variables[0]->op != Op::kVariable) {
    return for_each(variables.subspan(1), body);
  }
  for (int64_t at = 0, end = index(extent_of(variables[0])); at < end; ++at) {
    bind(variables[0], {at});
    for_each(variables.subspan(1), body);
  }
}

Evaluator::Slot& Evaluator::slot(Expr e) {
  if (e->id >= std::ssize(slots_)) {
    slots_.resize(e->id + 1);
  }
  return slots_[e->id];
}

Number Evaluator::compute(Expr e) {
  const std::span<const Expr> args(e->args);
  if (e->op == Op::kExtent) {
    return {std::max<int64_t>(index(args[0]), 0)};
  }
  if (e->op == Op::kLane && args[0]->op == Op::kVectorLoad) {
    return load_lane(args[0], index(args[1]));
  }
  if (e->op == Op::kLane || e->op == Op::kKept) {  // The placeholder of a kept vector is bound to one lane at a time.
    return value(args[0]);
  }
  if (e->op == Op::kLoad || e->op == Op::kStreamingLoad) {
    return index(args[0]) == 0 ? Number() : fetch_(e->buffer, offset_of(e->buffer, args.subspan(1)));
  }
  if (e->op == Op::kReduce) {
    Number total = identity_of(e->combine, e->type);
    for_each(args.first(1), [&] { total = combine_numbers(e->combine, e->type, total, value(args[1])); });
    return total;
  }
  if (e->op == Op::kAdd || e->op == Op::kMultiply) {  // Of indices, they take any number.
    Number total = value(args[0]);
    for (const Expr& arg : args.subspan(1)) {
      total = combine_numbers(e->op, e->type, total, value(arg));
    }
    return total;
  }
  std::array<Number, 3> numbers;
  std::transform(args.begin(), args.end(), numbers.begin(), [&](Expr arg) { return value(arg); });
  const std::span<const Number> arguments(numbers.data(), args.size());
  return e->op == Op::kCall ? fit(e->function->evaluate(args[0]->type, arguments), e->type)
                            : evaluate(e->op, e->type, args.back()->type, arguments);
}

}  // namespace plugsmith::compiler

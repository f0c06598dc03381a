#include "compiler/lower/builder.h"

#include <algorithm>

namespace plugsmith::compiler {
namespace {

thread_local Builder* current_builder = nullptr;

Exprs symbols_in(Expr e) {
  Exprs found;
  walk({e}, [&](Expr part) {
    if (part->op == Op::kSymbol) {
      found.push_back(part);
    }
    return true;
  });
  return found;
}

/// Solves for an input's extent. Of two, it keeps the one of which more is known, or else the earlier.
std::optional<Equation> solve(Expr a, Expr b, const std::string& text) {
  const Builder& builder = Builder::current();
  if (!builder.is_input_extent(a) ||
      (builder.is_input_extent(b) && std::pair(-a->least, a->id) < std::pair(-b->least, b->id))) {
    std::swap(a, b);
  }
  return builder.is_input_extent(a) && !symbols_in(b).contains(a) ? std::optional(Equation{a, b, text}) : std::nullopt;
}

}  // namespace

Builder::Builder(Program& program, const ExprMap<int64_t>& symbols)
    : program(program), symbols_(symbols), outer_(std::exchange(current_builder, this)) {}

Builder::~Builder() { current_builder = outer_; }

Builder& Builder::current() { return *current_builder; }

Buffer& Builder::add_buffer(const std::string& own_name, Element element, Exprs shape) {
  scalar_of(element);  // It refuses a type that kernels cannot compute with.
  return program.buffers.emplace_back(
      Buffer{Buffer::Kind::kScratch, own_name.empty() ? name : own_name, element, std::move(shape)});
}

Expr Builder::fixed(Expr e) {
  Exprs symbols = symbols_in(e);
  std::erase_if(symbols, [&](Expr symbol) { return !symbols_.contains(symbol) || symbols_.at(symbol) < 0; });
  Exprs values;
  std::transform(symbols.begin(), symbols.end(), std::back_inserter(values),
                 [&](Expr symbol) { return symbols_.at(symbol); });
  const Expr result = substitute(e, symbols, values);
  if (result->op != Op::kConstant) {
    return e;
  }
  for (int index = 0; index < symbols.rank(); ++index) {
    certain.push_back(
        {symbols[index], values[index],
         fmt::format("{} must be {}, as the model declares", symbols[index]->name, *values[index].integer())});
  }
  return result;
}

void require(Expr condition, const std::string& text) {
  Builder& builder = Builder::current();
  if (condition.is(0)) {
    throw Refusal("{}; check the export", text);
  }
  auto& requirements = builder.program.requirements;
  if (condition->is_dimension && !condition.is(1) &&
      std::none_of(requirements.begin(), requirements.end(),
                   [&](const Requirement& other) { return same(other.condition, condition); })) {
    requirements.push_back({condition, builder.op_type + ": " + text});
  }
}

void require_equal(const Exprs& a, const Exprs& b, const std::string& text) {
  require(a.rank() == b.rank(), text);
  Builder& builder = Builder::current();
  for (int axis = 0; axis < a.rank(); ++axis) {
    require(a[axis] == b[axis], text);
    const auto equation = solve(a[axis], b[axis], builder.op_type + ": " + text);
    if (equation && (equation->value.integer() || builder.is_input_extent(equation->value))) {
      builder.certain.push_back(*equation);
    }
  }
}

void expect_equal(Expr a, Expr b) {
  if (const auto equation = solve(a, b, ""); equation && !(a == b).is(0)) {
    Builder::current().likely.push_back(*equation);
  }
}

Expr expect(Expr condition) {
  if (condition.integer() || !condition->is_dimension) {
    return condition;
  }
  Builder& builder = Builder::current();
  builder.likely.push_back({as_index(condition), 1, ""});
  return builder.is_speculating ? Expr(true) : condition;
}

Exprs prefer_constant(Exprs all) {
  std::transform(all.begin(), all.end(), all.begin(), [](Expr e) { return prefer_constant(e); });
  return all;
}

int64_t constant(Expr e, std::string_view what) {
  if (const auto value = prefer_constant(e).integer()) {
    return *value;
  }
  throw Refusal("{} must be known when the plugin is built, but is not; make it a constant of the model", what);
}

}  // namespace plugsmith::compiler

#include "compiler/schedule/columns.h"

#include <algorithm>

#include "compiler/ir/index.h"
#include "compiler/schedule/rows.h"

namespace plugsmith::compiler {
namespace {

constexpr int64_t kEnoughPartials = 1 << 19;  // To fill a large GPU with threads that take a vector each
constexpr int64_t kShortestPart = 32;
constexpr int64_t kLongestUnsplit = 1024;
constexpr int64_t kLongestInRegisters = 2048;  // What kernels/rows.h holds
constexpr int64_t kManyElements =
    1 << 22;  // With so many, another launch costs nothing, and shorter columns are split.

/// The stage's variables that choose the reduction's result.
Exprs variables_of(const Stage& stage, Expr reduction) {
  Exprs own = stage.variables;
  std::erase_if(own, [&](Expr one) { return !depends_on(reduction, one); });
  return own;
}

/// Whether the model's extents show that it has much to read, and too few results to keep the GPU busy.
bool is_large_column(const Program& program, const Stage& stage, Expr reduction) {
  const int64_t length = program.declared_value(Nest(reduction).shape.product()).value_or(0);
  const int64_t results = program.declared_value(extents_of(variables_of(stage, reduction)).product()).value_or(0);
  return length >= 3 * kShortestPart && results < kEnoughPartials / 2 && results >= kManyElements / length;
}

/// Whether it runs over a whole axis of a tensor. A window is short, and is shared with its neighbours.
bool is_long_column(const Program& program, const Stage& stage, Expr reduction) {
  const Nest nest(reduction);
  const Exprs variables = variables_of(stage, reduction);
  const Expr length = nest.shape.product();
  const auto spans_axis = [&](Expr e) { return e->args.contains(nest.variables[-1]); };
  const auto is_window = [&](Expr index) {
    return depends_on(index, nest.variables[-1]) &&
           std::ranges::any_of(variables, [&](Expr one) { return depends_on(index, one); });
  };
  const auto reads_window = [&](Expr e) { return std::ranges::any_of(e->args.slice(1), is_window); };
  const Exprs loads = collect({nest.body}, Op::kLoad);
  const bool may_be_long = program.declared_value(length).value_or(kUnbounded) > kLongestUnsplit &&
                           program.declared_value(extents_of(variables).product()).value_or(0) < kEnoughPartials / 2;
  return !nest.body->reduces && variables.size() == reduction->free.size() && length->is_dimension &&
         length->most > kLongestUnsplit && std::ranges::any_of(loads, spans_axis) &&
         std::ranges::none_of(loads, reads_window) && (may_be_long || is_large_column(program, stage, reduction));
}

/// Parts are interleaved, so that neighbouring threads read neighbouring rows.
Stage split_column(Program& program, Stage& stage, Expr reduction) {
  const Nest nest(reduction);
  const Exprs variables = variables_of(stage, reduction);
  const Exprs shape = extents_of(variables);
  const Expr length = nest.shape.product();
  const Expr most_parts = divide_up(length, kShortestPart);
  const Expr parts = extent(min(most_parts, divide_up(Expr(kEnoughPartials), max(shape.product(), 1))));
  // TensorRT sizes the workspace for the largest shapes, so this bound must not shrink as an extent grows.
  const Expr room = extent(min(most_parts * shape.product(), shape.product() + kEnoughPartials));
  Buffer& buffer =
      program.buffers.emplace_back(Buffer{Buffer::Kind::kScratch, "parts", element_of(reduction->type), {room}});
  const Expr first = flatten(variables, shape) * parts;

  const Expr part = variable("part", parts);
  const Expr step = variable("k", extent(divide_up(length, max(parts, 1))));
  const Expr at = step * parts + part;
  const Expr value = guarded(substitute(nest.body, nest.variables, unflatten(at, nest.shape)), at < length);
  const Expr partial = reduce(nest.combine, step, select(at < length, value, neutral_of(nest.combine, value->type)));
  const Expr other = variable("part", parts);
  stage.transform(substitution({reduction}, {reduce(nest.combine, other, load(buffer, {first + other}))}));

  const int place = std::max(variables.rank() - 1, 0);
  return {.name = stage.name + "Parts",
          .variables = variables.inserting(place, part),
          .stores = {{&buffer, {first + part}, partial}}};
}

}  // namespace

bool has_large_column(const Program& program, const Stage& stage) {
  return stage.is<routine::Map>() && !row_layout(stage) &&
         std::ranges::any_of(collect(stage.expressions(), Op::kReduce), [&](Expr reduction) {
           return is_large_column(program, stage, reduction) && is_long_column(program, stage, reduction);
         });
}

Expr short_column_length(const Program& program, const Stage& stage) {
  const Exprs reductions = collect(stage.expressions(), Op::kReduce);
  if (!stage.is<routine::Map>() || reductions.empty()) {
    return {};
  }
  const Expr length = Nest(reductions[0]).shape.product();
  return length->is_dimension && program.declared_value(length).value_or(kUnbounded) <= kLongestInRegisters ? length
                                                                                                            : Expr();
}

void split_long_columns(Program& program) {
  for (int64_t position = std::ssize(program.stages) - 1; position >= 0; --position) {
    Stage& stage = program.stages[position];
    if (!stage.is<routine::Map>() || !stage.condition.is(1) || row_layout(stage)) {
      continue;
    }
    std::vector<Stage> partials;
    for (const Expr& reduction : collect(stage.expressions(), Op::kReduce)) {
      if (is_long_column(program, stage, reduction)) {
        partials.push_back(split_column(program, stage, reduction));
      }
    }
    program.stages.insert(program.stages.begin() + position, partials.begin(), partials.end());
  }
}

}  // namespace plugsmith::compiler

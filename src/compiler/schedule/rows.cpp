#include "compiler/schedule/rows.h"

#include <algorithm>

namespace plugsmith::compiler {
namespace {

/// A window of a fixed size is short, and its elements are read again by the neighbours, so it stays in one thread.
bool runs_along_memory(const Nest& nest) {
  constexpr int kLargestWindow = 128;
  const Expr last = nest.variables[-1];
  const Expr length = nest.shape.product();
  return length->is_dimension && length->most > kLargestWindow &&
         std::ranges::any_of(collect({nest.body}, Op::kLoad), [&](Expr e) {
           const Expr offset = offset_in(*e->buffer, e->args.slice(1));
           const Expr step = substitute(offset, {last}, {last + 1}) - offset;
           return step->least >= 0 && step->most == 1;  // It may broadcast.
         });
}

bool includes(const Exprs& all, const Exprs& some) {
  return std::all_of(some.begin(), some.end(), [&](Expr e) { return all.contains(e); });
}

void split_stage(Program& program, size_t position, const RowLayout& layout) {
  constexpr int kPartLength = 8192;
  constexpr int kMostParts = 1024;
  Stage& stage = program.stages[position];
  const Expr parts =
      extent(min(divide_up(layout.length, kPartLength), kMostParts / *stage.shape().product().integer()));
  const Expr span = extent(divide_up(layout.length, max(parts, 1) * kPartLength) * kPartLength);
  Stage partial{.name = stage.name + "Parts", .variables = stage.variables + Exprs{variable("part", parts)}};
  Exprs totals;
  for (const Expr& reduction : layout.reductions) {
    const Nest nest(reduction);
    const Expr column = variable("k", span);
    const Expr at = partial.variables[-1] * span + column;
    const Expr value = guarded(substitute(nest.body, nest.variables, unflatten(at, nest.shape)), at < layout.length);
    Buffer& buffer = program.buffers.emplace_back(
        Buffer{Buffer::Kind::kScratch, "parts", element_of(reduction->type), partial.shape()});
    const Expr term = select(at < layout.length, value, neutral_of(nest.combine, value->type));
    partial.stores.push_back({&buffer, partial.variables, reduce(nest.combine, column, term)});
    const Expr part = variable("part", parts);
    totals.push_back(reduce(nest.combine, part, load(buffer, stage.variables + Exprs{part})));
  }
  stage.transform(substitution(layout.reductions, totals));
  program.stages.insert(program.stages.begin() + static_cast<int64_t>(position), std::move(partial));
}

}  // namespace

Nest::Nest(Expr reduction) : combine(reduction->combine), body(reduction) {
  for (; body->op == Op::kReduce && body->combine == combine; body = body->args[1]) {
    variables.push_back(body->args[0]);
    shape.push_back(extent_of(body->args[0]));
  }
}

std::optional<int> row_rank(const Stage& stage, const Exprs& variables, Expr length) {
  for (int rank = std::min(stage.variables.rank(), 1); rank <= stage.variables.rank(); ++rank) {
    const Expr rest = stage.shape().slice(rank).product();
    if (includes(stage.variables.slice(0, rank), variables) && (same(rest, length) || rest.is(1))) {
      return rank;
    }
  }
  return std::nullopt;
}

std::optional<RowLayout> row_layout(const Stage& stage) {
  if (stage.routine != Routine::kMap || !stage.condition.is(1)) {
    return std::nullopt;
  }
  Exprs reductions;
  Exprs variables;
  Expr length;
  for (const Expr& reduction : collect(stage.expressions(), Op::kReduce)) {
    const Nest nest(reduction);
    const auto rank = row_rank(stage, reduction->free, nest.shape.product());
    const bool is_shared =
        rank && nest.shape.product()->is_dimension && !stage.shape().slice(*rank).product().is(1);  // By a whole row
    if (rank && (is_shared || runs_along_memory(nest)) && (!length.defined() || same(length, nest.shape.product()))) {
      length = nest.shape.product();
      reductions.push_back(reduction);
      variables = variables + reduction->free;
    }
  }
  if (reductions.empty()) {
    return std::nullopt;
  }
  std::sort(reductions.begin(), reductions.end(), Older());
  return RowLayout{*row_rank(stage, variables, length), length, reductions};
}

void split_long_rows(Program& program) {
  constexpr int kFewRows = 16;
  for (size_t position = program.stages.size(); position-- > 0;) {
    const Stage& stage = program.stages[position];
    const auto layout = row_layout(stage);
    if (layout && stage.shape().product()->least > 0 &&
        stage.shape().product().integer().value_or(kUnbounded) <= kFewRows && layout->length->most > 1 << 16 &&
        std::ranges::none_of(layout->reductions, [](Expr e) { return Nest(e).body->reduces; })) {
      split_stage(program, position, *layout);
    }
  }
}

}  // namespace plugsmith::compiler

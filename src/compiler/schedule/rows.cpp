#include "compiler/schedule/rows.h"

#include <algorithm>

#include "compiler/ir/index.h"
#include "compiler/schedule/kernel.h"

namespace plugsmith::compiler {
namespace {

bool includes(const Exprs& all, const Exprs& some) {
  return std::all_of(some.begin(), some.end(), [&](Expr e) { return all.contains(e); });
}

/// Whether each term's place is read from a tensor, and no other variable runs along memory.
bool gathers_within_row(Expr offset, Expr term) {
  const auto is_unit = [&](Expr variable) { return (substitute(offset, {variable}, {variable + 1}) - offset).is(1); };
  return std::ranges::any_of(collect({offset}, Op::kLoad), [&](Expr e) { return depends_on(e, term); }) &&
         std::ranges::none_of(offset->free, is_unit);
}

/// A window of a fixed size is short, and its elements are read again by the neighbours, so it stays in one thread.
bool runs_along_memory(const Nest& nest) {
  constexpr int kLargestWindow = 128;
  const Expr last = nest.variables[-1];
  const Expr length = nest.shape.product();
  if (!length->is_dimension || length->most <= kLargestWindow) {
    return false;
  }
  Exprs loads = collect({nest.body}, Op::kLoad);
  const auto is_shared = [&](Expr e) {
    return includes(nest.variables, offset_in(*e->buffer, e->args.slice(1))->free);
  };
  if (!std::ranges::all_of(loads, is_shared)) {
    std::erase_if(loads, is_shared);  // Indices or weights that all rows read stay in the cache.
  }
  return std::ranges::any_of(loads, [&](Expr e) {
    const Expr offset = offset_in(*e->buffer, e->args.slice(1));
    const auto is_unit = [](Expr step) { return step->least >= 0 && step->most == 1; };  // It may broadcast.
    // The first step alone tells of a row that wraps round, as under a Tile.
    return gathers_within_row(offset, last) || is_unit(substitute(offset, {last}, {last + 1}) - offset) ||
           is_unit(substitute(offset, {last}, {1}) - substitute(offset, {last}, {0}));
  });
}

/// Leaves `stage` the reductions over the parts, and gives the stage that reduces each part.
Stage split_stage(Program& program, Stage& stage, const RowLayout& layout) {
  constexpr int kPartLength = 8192;
  constexpr int kMostParts = 1024;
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
  return partial;
}

void split_within(Program& program, std::vector<Stage>& stages) {
  constexpr int kFewRows = 16;
  for (int64_t position = std::ssize(stages) - 1; position >= 0; --position) {
    Stage& stage = stages[position];
    const auto layout = row_layout(stage);
    if (std::vector<Stage>* body = body_of(stage)) {
      split_within(program, *body);
    } else if (layout && stage.shape().product()->least > 0 &&
               stage.shape().product().integer().value_or(kUnbounded) <= kFewRows && layout->length->most > 1 << 16 &&
               std::ranges::none_of(layout->reductions, [](Expr e) { return Nest(e).body->reduces; })) {
      stages.insert(stages.begin() + position, split_stage(program, stage, *layout));
    }
  }
}

/// Makes each reduction a pass over the row, and an accumulator in the passes after it and in the stores.
RowSchedule split_into_passes(Stage stage, const RowLayout& layout) {
  RowSchedule schedule{{}, Lanes(layout.length, 1, width_symbol())};
  const Expr position = schedule.lanes.position();
  const size_t stores = stage.stores.size();
  Exprs accumulators;
  for (const Expr& reduction : layout.reductions) {
    const Nest nest(reduction);
    const Expr body = substitute(nest.body, layout.reductions.slice(0, accumulators.rank()), accumulators);
    // The terms ride along as stores, so that the steps below rewrite them too.
    stage.stores.push_back({nullptr, {0}, substitute(body, nest.variables, unflatten(position, nest.shape))});
    const std::string name =
        reduction->name.empty() ? std::string(functor_of(nest.combine)) + "OfRow" : reduction->name;
    accumulators.push_back(placeholder(name, reduction->type));
    schedule.reductions.push_back({nest.combine, accumulators.back(), {}});
  }
  stage.transform(substitution(layout.reductions, accumulators));
  const Exprs columns = extents_of(layout.axes.along(stage));
  schedule.has_columns = !columns.product().is(1);
  schedule.is_strided = layout.axes.is_column(stage);
  stage.transform(substitution(layout.axes.along(stage), unflatten(position, columns)));
  stage.variables = layout.axes.across(stage);
  collapse_axes(stage, 0, stage.variables.rank());
  for (size_t pass = 0; pass < schedule.reductions.size(); ++pass) {
    schedule.reductions[pass].term = stage.stores[stores + pass].value;
  }
  stage.stores.resize(stores);
  schedule.stage = std::move(stage);
  return schedule;
}

/// The values that several passes over the row need, and those of the first pass, whose loads should start together.
Exprs worth_keeping(const std::vector<Exprs>& passes, const Exprs& results, Expr lane, size_t most) {
  ExprMap<int> users;
  for (const Exprs& pass : passes) {
    walk(pass, [&](Expr e) { return ++users[e] > 0 && e->reads; });
  }
  Exprs kept;
  for (const int least_users : {2, 1}) {
    walk(kept.empty() ? passes[0] : Exprs(), [&](Expr e) {
      const bool is_ready = std::ranges::none_of(results, [&](Expr result) { return depends_on(e, result); });
      const bool keeps = e->reads && depends_on(e, lane) && is_ready && users[e] >= least_users;
      if (keeps && kept.size() < most) {
        kept.push_back(e);
      }
      return e->reads && !keeps && e->op != Op::kReduce;
    });
  }
  return kept;
}

}  // namespace

Nest::Nest(Expr reduction) : combine(reduction->combine), body(reduction) {
  for (; body->op == Op::kReduce && body->combine == combine; body = body->args[1]) {
    variables.push_back(body->args[0]);
    shape.push_back(extent_of(body->args[0]));
  }
}

std::optional<RowAxes> row_axes(const Stage& stage, const Exprs& variables, Expr length) {
  const int rank = stage.variables.rank();
  const auto has = [&](RowAxes axes, Expr elements) {
    return includes(axes.across(stage), variables) && same(axes.elements(stage), elements);
  };
  for (int first = std::min(rank, 1); first <= rank; ++first) {
    if (has({first, rank}, length)) {
      return RowAxes{first, rank};
    }
  }
  for (int last = rank - 1; last > 0; --last) {
    for (int first = 0; first < last; ++first) {
      if (has({first, last}, length) && !stage.shape().slice(last).product().is(1)) {
        return RowAxes{first, last};
      }
    }
  }
  for (int first = std::min(rank, 1); first <= rank; ++first) {
    if (has({first, rank}, 1)) {
      return RowAxes{first, rank};
    }
  }
  return std::nullopt;
}

std::optional<RowLayout> row_layout(const Stage& stage) {
  if (!stage.is<routine::Map>() || !stage.condition.is(1)) {
    return std::nullopt;
  }
  std::optional<RowLayout> layout;
  Exprs variables;
  for (const Expr& reduction : collect(stage.expressions(), Op::kReduce)) {
    const Nest nest(reduction);
    const Expr length = nest.shape.product();
    const auto own = row_axes(stage, reduction->free, length);
    if (!own || (layout && !same(layout->length, length))) {
      continue;
    }
    const bool is_shared = length->is_dimension && !own->elements(stage).is(1);  // By a whole row
    if (runs_along_memory(nest) ? !own->is_column(stage) : is_shared) {
      variables = variables + reduction->free;
      layout = {*row_axes(stage, variables, length), length,
                (layout ? layout->reductions : Exprs()) + Exprs{reduction}};
    }
  }
  if (layout) {
    std::sort(layout->reductions.begin(), layout->reductions.end(), Older());
  }
  return layout;
}

std::optional<Stage> join_rows(const Stage& stage) {
  const auto layout = row_layout(stage);
  if (!layout || layout->reductions.size() > 1 || !layout->axes.elements(stage).is(1)) {
    return std::nullopt;
  }
  for (int axis = 0; axis < stage.variables.rank(); ++axis) {
    const Expr place = stage.variables[axis];
    if (!is_short_axis(place)) {
      continue;
    }
    Stage joined = stage;
    joined.variables = stage.variables.without(axis);
    joined.stores.clear();
    for (int64_t value = 0; value < extent_of(place)->most; ++value) {
      Stage one = stage;
      one.transform(substitution({place}, {value}));
      std::ranges::copy(one.stores, std::back_inserter(joined.stores));
    }
    if (joined.loads().size() < stage.loads().size() && row_layout(joined)) {
      return joined;
    }
  }
  return std::nullopt;
}

void split_long_rows(Program& program) { split_within(program, program.stages); }

RowSchedule schedule_rows(const Stage& stage, int most_lanes, size_t most_kept) {
  const RowLayout layout = *row_layout(stage);
  RowSchedule schedule = split_into_passes(stage, layout);
  Lanes& lanes = schedule.lanes;
  std::vector<Store>& stores = schedule.stage.stores;
  Exprs terms;
  Exprs accumulators;
  std::vector<Exprs> passes;
  for (const RowSchedule::Reduction& reduction : schedule.reductions) {
    terms.push_back(reduction.term);
    accumulators.push_back(reduction.accumulator);
    passes.push_back({reduction.term});
  }
  passes.push_back(expressions_of(stores));

  const Exprs kept = worth_keeping(passes, accumulators, lanes.lane, most_kept);
  Exprs stand_ins;
  for (const Expr& e : kept) {
    const std::string unnamed = e->op == Op::kLoad ? e->buffer->name : "values";
    const Expr registers = placeholder(e->name.empty() ? unnamed : e->name, e->type);
    const Expr vector = Arena::intern({.op = Op::kKept, .type = e->type, .args = {registers, lanes.item}});
    stand_ins.push_back(lane_of(named(vector, registers->name + "_lanes"), lanes.lane));
    schedule.kept.push_back({registers, e});
  }
  const Exprs all =
      lanes.vectorize(kept + substitution(kept, stand_ins)(terms + passes.back()),
                      schedule.has_columns ? stores : std::vector<Store>(), schedule.is_strided ? 1 : most_lanes);
  int next = 0;
  for (RowSchedule::Kept& one : schedule.kept) {
    one.value = all[next++];
  }
  for (RowSchedule::Reduction& reduction : schedule.reductions) {
    reduction.term = all[next++];
  }
  stores = with_expressions(stores, all.slice(next));
  lanes.mark_vector_stores(stores);
  lanes.require_first(is_multiple(layout.length, lanes.vector_width));
  return schedule;
}

}  // namespace plugsmith::compiler

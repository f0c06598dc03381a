#include "compiler/schedule/lanes.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "compiler/ir/index.h"
#include "plugsmith/scalar.h"

namespace plugsmith::compiler {
namespace {

/// The part of an offset that varies with the lane, with the constant.
Expr lane_part(Expr offset, Expr lane) {
  std::vector<Term> terms = terms_of(offset);
  std::erase_if(terms, [&](const Term& term) { return !term.factors.empty() && !depends_on(term.value(), lane); });
  return sum_of(std::move(terms));
}

int64_t bytes_of(const Buffer* buffer) { return static_cast<int64_t>(model::size_of(buffer->element)); }

/// Cuts a group where its loads are far apart, as in two rows of a fixed length.
void add_close_loads(Exprs group, Expr lane, std::vector<Exprs>& groups) {
  constexpr int64_t kWidestGap = 8;
  const auto place = [&](Expr e) { return substitute(lane_part(e->args[1], lane), {lane}, {0}).integer().value_or(0); };
  std::ranges::stable_sort(group, {}, place);
  for (int index = 0; index < group.rank(); ++index) {
    if (index == 0 || place(group[index]) - place(group[index - 1]) > kWidestGap) {
      groups.emplace_back();
    }
    groups.back().push_back(group[index]);
  }
}

/// Groups the loads that differ only in their lanes and by small constants.
std::vector<Exprs> neighbouring_loads(const Exprs& values, Expr lane) {
  std::map<std::pair<int, int>, Exprs> groups;
  for (const Expr& e : collect(values, Op::kLoad)) {
    if (depends_on(e, lane)) {
      const Expr start = e->args[1] - lane_part(e->args[1], lane);
      groups[{Arena::intern({.op = Op::kLoad, .type = e->type, .args = {true, start}, .buffer = e->buffer})->id,
              e->args[0]->id}]
          .push_back(e);
    }
  }
  std::vector<Exprs> close;
  for (const auto& [key, group] : groups) {
    add_close_loads(group, lane, close);
  }
  return close;
}

}  // namespace

void collapse_axes(Stage& stage, int first, int last) {
  for (int axis = last - 1; axis >= first; --axis) {
    const Expr outer = stage.variables[axis];
    if (outer->op != Op::kVariable) {
      stage.variables = stage.variables.without(axis);
      --last;
    } else if (axis + 1 < last) {
      const Expr inner = stage.variables[axis + 1];
      const Expr both = variable(inner->name, extent_of(outer) * extent_of(inner));
      Stage trial = stage;
      trial.transform(substitution({outer, inner}, {0, both}));
      if (same(substitution({both}, {outer * extent_of(inner) + inner})(trial.expressions()), stage.expressions())) {
        stage = std::move(trial);
        stage.variables = stage.variables.without(axis).with(axis, both);
        --last;
      }
    }
  }
}

Lanes::Lanes(Expr length, int period, Expr width)
    : period(period), width(width), count(period * width), items(length / count), lane(variable("lane", count)) {
  // Even with one item it stays a variable, by which the printer knows its loop.
  item = Arena::intern(
      {.op = Op::kVariable, .type = Scalar::kIndex, .args = {items}, .value = {Arena::serial()}, .name = "item"});
}

std::optional<Lanes::Run> Lanes::run_of(Buffer* buffer, const Exprs& offsets, Expr guard) const {
  std::array<std::set<int64_t>, 2> touched;  // At the widths 1 and 2
  for (const Expr& offset : offsets) {
    for (int64_t at = 0; at < 2 * period; ++at) {
      const std::optional<int64_t> place = substitute(lane_part(offset, lane), {lane}, {at}).integer();
      if (!place || depends_on(guard, lane)) {
        return std::nullopt;
      }
      touched[at / period].insert(*place);
      touched[1].insert(*place);
    }
  }
  const int64_t first = *touched[0].begin();
  const int64_t length = std::ssize(touched[0]);
  const bool is_dense = *touched[0].rbegin() == first + length - 1 && *touched[1].begin() == first &&
                        *touched[1].rbegin() == first + 2 * length - 1 && std::ssize(touched[1]) == 2 * length;
  // Between those widths and others, only sums of the lane and of its quotients are sure to go on alike.
  const bool is_regular = std::ranges::all_of(offsets, [&](Expr offset) {
    return (substitute(lane_part(offset, lane), {lane}, {lane + period}) - lane_part(offset, lane)).is(length);
  });
  return is_dense && is_regular ? std::optional(Run{buffer, offsets[0] - lane_part(offsets[0], lane) + first, length})
                                : std::nullopt;
}

bool Lanes::align(const Run& run) {
  const int unit = access_length(static_cast<int>(run.length * vector_width), static_cast<int>(bytes_of(run.buffer)));
  Exprs steps = {0};  // What the start is at first, and what each variable moves it by
  for (const Term& term : terms_of(substitute(run.start, {width}, {vector_width}))) {
    Term fixed = term;
    std::erase_if(fixed.factors, [](Expr factor) { return !factor->is_dimension; });
    if (fixed.factors.size() == term.factors.size()) {
      steps[0] = steps[0] + fixed.value();
    } else {
      steps.push_back(fixed.value());
    }
  }
  if (run.buffer->kind == Buffer::Kind::kTable ||
      (vector_width > 1 && std::ranges::any_of(steps, [&](Expr step) { return is_multiple(step, unit).is(0); }))) {
    return false;
  }
  std::ranges::transform(steps, std::back_inserter(conditions), [&](Expr step) { return is_multiple(step, unit); });
  if (std::ranges::count(aligned, run.buffer) == 0) {
    aligned.push_back(run.buffer);
  }
  return true;
}

/// For a load whose place is clamped to the row, as a Resize's taps are: the lanes that fall within the item's own
/// vector come from that, and only those beyond its ends are loaded alone.
std::optional<Expr> Lanes::read_around_vector(Expr e) {
  const Expr clamped = lane_part(e->args[1], lane);
  Expr place = clamped;
  while (place->op == Op::kMin || place->op == Op::kMax) {
    const bool is_first = depends_on(place->args[0], lane);
    const Expr bound = place->args[is_first ? 1 : 0];
    if (place->op == Op::kMax ? !bound.is(0) : !same((bound + 1) / width, items)) {
      return std::nullopt;
    }
    place = place->args[is_first ? 0 : 1];
  }
  const Expr own = place - item * width;
  const Run run{e->buffer, e->args[1] - clamped + item * width, 1};
  if (same(place, clamped) || own->free.size() != 1 || depends_on(e->args[0], lane) || e->args[1]->reads ||
      e->args[0]->reads || !align(run)) {
    return std::nullopt;
  }
  const Expr is_within = named(own >= 0 && own < width, "is_in_vector");
  const Expr vector = vector_load(*e->buffer, e->args[0], run.start, 1);
  const Expr alone = guarded(e, named(!is_within, "is_beyond"));
  return named(select(is_within, lane_of(vector, named(clamp(own, 0, width - 1), "element")), alone),
               e->buffer->name + "_value");
}

Exprs Lanes::vectorize(const Exprs& values, const std::vector<Store>& stores, int most) {
  ExprMap<Run> loads;
  vector_width = static_cast<int>(std::bit_floor<unsigned>(most == kExactly8 ? 8 : std::max(most / period, 1)));
  const auto limit = [&](const Run& run, int64_t bytes) {
    while (most != kExactly8 && vector_width > 1 && vector_width * run.length * bytes_of(run.buffer) > bytes) {
      vector_width /= 2;
    }
  };
  for (const Exprs& group : neighbouring_loads(values, lane)) {
    Exprs offsets;
    std::ranges::transform(group, std::back_inserter(offsets), [](Expr e) { return e->args[1]; });
    const std::optional<Run> shared = run_of(group[0]->buffer, offsets, group[0]->args[0]);
    for (const Expr& e : group) {
      if (const std::optional<Run> run = shared ? shared : run_of(e->buffer, {e->args[1]}, e->args[0])) {
        limit(loads[e] = *run, stores.empty() ? 16 : 32);
      }
    }
    gathers += static_cast<int>(group.size());
  }
  std::vector<std::pair<Expr, Run>> written;
  for (const Store& store : stores) {
    const std::optional<Run> run = run_of(store.buffer, store.indices, store.guard);
    if (run && !store.combine && same(store.indices[0], run->start + lane)) {
      limit(written.emplace_back(store.indices[0], *run).second, 16);
    }
  }
  for (const auto& [offset, run] : written) {
    if (align(run)) {
      store_starts_[offset] = run.start;
    }
  }
  std::erase_if(loads, [&](const auto& entry) { return !align(entry.second); });
  gathers -= static_cast<int>(loads.size());
  return with_vector_loads(values, loads);
}

Exprs Lanes::with_vector_loads(const Exprs& values, const ExprMap<Run>& loads) {
  ExprMap<Expr> done;
  const std::function<Expr(Expr)> rewrite = [&](Expr e) {
    if (!e->reads || done.contains(e)) {
      return e->reads ? done[e] : e;
    }
    if (const auto run = loads.find(e); run != loads.end()) {
      const Expr guard = rewrite(e->args[0]);
      const Expr vector = vector_load(*e->buffer, guard, rewrite(run->second.start), run->second.length);
      return done[e] = lane_of(vector, e->args[1] - run->second.start);
    }
    if (const auto around = e->op == Op::kLoad && vector_width > 1 ? read_around_vector(e) : std::nullopt) {
      return done[e] = *around;
    }
    Node node{e->op, e->type, {}, e->value, e->combine, e->function, e->buffer};
    std::ranges::transform(e->args, std::back_inserter(node.args), rewrite);
    return done[e] = named(Arena::intern(node), e->name);
  };
  Exprs results;
  std::ranges::transform(values, std::back_inserter(results), rewrite);
  return results;
}

void Lanes::mark_vector_stores(std::vector<Store>& stores) const {
  for (Store& store : stores) {
    const auto found = store_starts_.find(store.indices[0]);
    if (found != store_starts_.end() && !depends_on(store.guard, lane) &&
        std::ranges::count(aligned, store.buffer) > 0) {
      store.vector_start = found->second;
    }
  }
}

void stream_inputs(Stage& stage) {
  Exprs loads = stage.loads();
  std::erase_if(loads, [&](Expr e) {
    return e->buffer->kind != Buffer::Kind::kInput || !e->args[0].is(1) || e->args[1]->reads ||
           e->free.size() < std::max<size_t>(stage.variables.size(), 1);
  });
  Exprs streamed;
  for (const Expr& e : loads) {
    streamed.push_back(
        Arena::intern({.op = Op::kStreamingLoad, .type = e->type, .args = e->args, .buffer = e->buffer}));
  }
  stage.transform(substitution(loads, streamed));
}

int period_of(const Stage& stage, Expr variable) {
  constexpr int kLongest = 8;
  int64_t period = 1;
  for (const Expr& e : collect(stage.expressions(), Op::kDivide) + collect(stage.expressions(), Op::kModulo)) {
    if (e->type == Scalar::kIndex && e->args[1].integer() && depends_on(e, variable)) {
      const int64_t divisor = *e->args[1].integer();
      const auto step = (substitute(e->args[0], {variable}, {variable + 1}) - e->args[0]).integer();
      period = std::min<int64_t>(step ? std::lcm(period, divisor / std::gcd(*step, divisor)) : period, kLongest + 1);
    }
  }
  return period <= kLongest ? static_cast<int>(period) : 1;
}

std::optional<int> sharing_axis(const Stage& stage) {
  std::optional<int> best;
  int most = 12;
  for (int axis = 0; axis + 1 < stage.variables.rank(); ++axis) {
    int shared = 0;
    walk(stage.expressions(), [&](Expr e) {
      if (depends_on(e, stage.variables[-1]) && !depends_on(e, stage.variables[axis]) && e->op != Op::kMultiply) {
        shared += e->op == Op::kLoad ? 6 : 1;
      }
      return !e->free.empty();
    });
    if (shared >= most) {
      best = axis;
      most = shared;
    }
  }
  return best;
}

}  // namespace plugsmith::compiler

#include <algorithm>

#include "compiler/schedule/columns.h"
#include "compiler/schedule/fusion.h"
#include "compiler/schedule/rows.h"

namespace plugsmith::compiler {
namespace {

bool reads_from(const Stage& reader, const Stage& writer) {
  return std::ranges::any_of(reader.loads(), [&](Expr e) { return writer.writes(e->buffer); });
}

bool write_alike(const Stage& a, const Stage& b) {
  return std::ranges::any_of(a.stores, [&](const Store& store) { return b.writes(store.buffer); });
}

/// Whether the stage could swap places with each of those between `first` and `last`.
bool may_pass(const std::vector<Stage>& stages, const Stage& stage, size_t first, size_t last) {
  return std::none_of(&stages[first + 1], &stages[last], [&](const Stage& other) {
    return other.is<routine::Loop>() || reads_from(other, stage) || reads_from(stage, other) ||
           write_alike(stage, other);
  });
}

bool is_plain(const Stage& stage) {
  return stage.is<routine::Map>() && stage.condition.is(1) &&
         std::ranges::none_of(stage.stores, [](const Store& store) { return store.combine.has_value(); });
}

/// Gives `later` the values that `earlier` stores, instead of loading them. It fails unless each is the element at
/// hand.
bool forward_stores(const Stage& earlier, Stage& later) {
  Exprs loads;
  Exprs values;
  for (const Expr& e : later.loads()) {
    const auto store = std::ranges::find(earlier.stores, e->buffer, &Store::buffer);
    if (store != earlier.stores.end() && (!earlier.is<routine::Map>() || earlier.defines(*store)) &&
        same(offset_in(*e->buffer, e->args.slice(1)), offset_in(*e->buffer, store->indices)) && e->args[0].is(1)) {
      loads.push_back(e);
      values.push_back(named(cast(store->value, e->type), e->buffer->name));
    } else if (earlier.writes(e->buffer)) {
      return false;
    }
  }
  later.transform(substitution(loads, values));
  return true;
}

Stage joined(Stage earlier, const Stage& later) {
  earlier.stores.insert(earlier.stores.end(), later.stores.begin(), later.stores.end());
  earlier.name += earlier.name.find(later.name) == std::string::npos ? later.name : "";
  return earlier;
}

std::optional<Stage> as_epilogue(const Stage& producer, Stage map) {
  const Store& store = producer.stores[0];
  if (producer.stores.size() > 1 || !same(store.value, producer.accumulator) || !reads_from(map, producer) ||
      !same(map.shape().product(), store.buffer->shape.product()) || !collect(map.expressions(), Op::kReduce).empty()) {
    return std::nullopt;
  }
  // First in the map's own variables, where the offsets are simplest to compare.
  Stage own = producer;
  own.stores[0].indices = {flatten(map.variables, map.shape())};
  if (!forward_stores(own, map)) {
    return std::nullopt;
  }
  const bool is_alike = same(map.shape(), store.buffer->shape) && store.indices.size() == map.variables.size();
  map.transform(substitution(
      map.variables, is_alike ? store.indices : unflatten(offset_in(*store.buffer, store.indices), map.shape())));
  return joined(producer, map);
}

/// Without the axes of extent 1.
Exprs real_variables(Exprs variables) {
  std::erase_if(variables, [](Expr e) { return e->op != Op::kVariable; });
  return variables;
}

std::optional<Stage> side_by_side(const Stage& earlier, Stage later) {
  const Exprs first_loads = earlier.loads();
  const auto is_shared = [&](Expr e) {
    return earlier.writes(e->buffer) ||
           std::ranges::any_of(first_loads, [&](Expr other) { return other->buffer == e->buffer; });
  };
  const Exprs ours = real_variables(earlier.variables);
  const Exprs theirs = real_variables(later.variables);
  const bool has_rows = row_layout(earlier) || row_layout(later);  // Those count axes.
  if (!is_plain(earlier) || !same(extents_of(ours), extents_of(theirs)) ||
      (has_rows && !same(earlier.shape(), later.shape())) || std::ranges::none_of(later.loads(), is_shared)) {
    return std::nullopt;
  }
  const auto first = row_layout(earlier);
  const auto second = row_layout(later);
  if (first && second && (first->axes != second->axes || !same(first->length, second->length))) {
    return std::nullopt;
  }
  later.transform(substitution(theirs, ours));
  return forward_stores(earlier, later) ? std::optional(joined(earlier, later)) : std::nullopt;
}

bool try_merge(std::vector<Stage>& stages, size_t first, size_t last) {
  const Stage& earlier = stages[first];
  const Stage& later = stages[last];
  if (!is_plain(later) || earlier.stores.empty() || write_alike(earlier, later) || reads_from(earlier, later)) {
    return false;
  }
  std::optional<Stage> merged = earlier.is<routine::Map>() ? side_by_side(earlier, later) : as_epilogue(earlier, later);
  const bool rises = merged && may_pass(stages, later, first, last);
  if (!rises && !(merged && may_pass(stages, earlier, first, last))) {
    return false;
  }
  stages[rises ? first : last] = std::move(*merged);
  stages.erase(stages.begin() + static_cast<int64_t>(rises ? last : first));
  return true;
}

void merge_within(const Program& program, std::vector<Stage>& stages) {
  for (size_t last = 0; last < stages.size(); ++last) {
    if (std::vector<Stage>* body = body_of(stages[last])) {
      merge_within(program, *body);
    }
    if (has_large_column(program, stages[last])) {
      continue;
    }
    for (size_t first = last; first-- > 0;) {
      if (try_merge(stages, first, last)) {
        --last;
        break;
      }
    }
  }
}

}  // namespace

void merge_stages(Program& program) {
  merge_within(program, program.stages);
  remove_dead_stages(program);
}

}  // namespace plugsmith::compiler

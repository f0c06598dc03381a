// Bodies for kernels/map.h.
#include <algorithm>

#include "compiler/ir/index.h"
#include "compiler/print/kernels.h"
#include "compiler/schedule/lanes.h"

namespace plugsmith::compiler {
namespace {

/// A stage, as one thread sees it.
struct Thread {
  Stage stage;
  std::optional<Lanes> lanes = {};
  Exprs conditions = {};
  std::string summary = "one element for each thread";
  Expr repeat = {};  ///< If the repeats are neighbouring rows, their variable

  int width() const { return lanes ? lanes->widest : 1; }
};

Thread along_memory(Stage stage, int period, int most, const Host& host) {
  const Expr inner = stage.variables[-1];
  Lanes lanes(extent_of(inner), period, host.width);
  stage.transform(substitution({inner}, {lanes.position()}));
  stage.variables[-1] = lanes.item;
  stage.stores = with_expressions(stage.stores, lanes.widen(expressions_of(stage.stores), stage.stores, most));
  // A single axis may leave a tail, which a second launch takes.
  const Exprs conditions = {stage.variables.rank() == 1 || is_multiple(extent_of(inner), period * lanes.widest)};
  const std::string summary = fmt::format("{} neighbours for each thread", period * lanes.widest);
  return {std::move(stage), lanes, conditions, summary};
}

/// The last lanes may repeat the last element, which they then store twice.
Thread across_axis(Stage stage, int axis) {
  const Expr length = extent_of(stage.variables[axis]);
  const int64_t count = length.integer() && length->most <= 8 ? std::max<int64_t>(length->most, 2) : 4;
  Lanes lanes(divide_up(length, count) * count, static_cast<int>(count), 1);
  stage.transform(substitution({stage.variables[axis]}, {named(min(lanes.position(), length - 1), "plane")}));
  stage.variables[axis] = lanes.item;
  return {std::move(stage), lanes, {}, fmt::format("{} planes for each thread, which share their coordinates", count)};
}

/// For a loop over rows that cannot be read as vectors: with single elements, too few loads would be in flight.
/// Several threads may store the last element.
Thread across_quarters(Stage stage) {
  const Expr length = extent_of(stage.variables[-1]);
  const Expr quarter = divide_up(length, 4);
  Lanes lanes(quarter * 4, 4, 1);
  stage.transform(
      substitution({stage.variables[-1]}, {named(min(lanes.item + lanes.lane * quarter, length - 1), "column")}));
  stage.variables[-1] = lanes.item;
  return {std::move(stage), lanes, {}, "an element of each quarter of a row for each thread"};
}

bool has_loop_over_other_buffers(const Stage& stage) {
  return !collect(stage.expressions(), Op::kReduce).empty() &&
         std::ranges::none_of(stage.loads(), [&](Expr e) { return stage.writes(e->buffer); });
}

Thread choose_thread(const Stage& stage, int period, const Host& host) {
  const bool scatters =
      std::ranges::any_of(stage.stores, [](const Store& store) { return store.combine || store.indices[0]->reads; });
  if (scatters || !stage.condition.is(1) || stage.variables.empty()) {
    Thread single{stage};
    if (scatters) {
      stream_inputs(single.stage);
    }
    return single;
  }
  Thread wide = along_memory(stage, period, 8, host);
  if (period > 1 || (wide.lanes->gathers == 0 && wide.width() > 1)) {
    return wide;
  }
  if (const auto axis = sharing_axis(stage)) {
    return across_axis(stage, *axis);
  }
  // Lanes spread a warp's single loads over more cache lines, which only narrow stores make up for.
  const bool is_narrow =
      std::ranges::all_of(stage.stores, [](const Store& store) { return model::size_of(store.buffer->element) <= 2; });
  return std::ssize(wide.lanes->aligned) > 1 + wide.lanes->gathers ? wide
         : is_narrow                                               ? along_memory(stage, 1, 4, host)
                                                                   : Thread{stage};
}

/// Where the rows repeat a pattern too, a thread takes whole periods of them. The last may be stored twice.
Expr share_rows(Stage& stage) {
  const int period = stage.variables.rank() > 1 && stage.condition.is(1) ? period_of(stage, stage.variables[-2]) : 1;
  if (period == 1 || period > 4 || !is_multiple(extent_of(stage.variables[-2]), period).is(1) ||
      !collect(stage.expressions(), Op::kReduce).empty() ||
      std::ranges::any_of(stage.stores, [](const Store& store) { return store.combine.has_value(); })) {
    return {};
  }
  const int together = 4 / period;
  const Expr periods = extent_of(stage.variables[-2]) / period;
  const Expr band = variable("band", extent(divide_up(periods, together)));
  const Expr repeat = variable("repeat", together * period);
  stage.transform(
      substitution({stage.variables[-2]},
                   {named(min(band * together + repeat / period, periods - 1), "cycle") * period + repeat % period}));
  stage.variables[-2] = band;
  return repeat;
}

std::string repeats_of(const Thread& thread) {
  if (thread.repeat.defined()) {
    return print_literal(extent_of(thread.repeat));
  }
  const Exprs expressions = expressions_of(thread.stage.stores);
  const bool chases = std::ranges::any_of(collect(expressions, Op::kLoad), [](Expr e) {
    return e->args[0]->reads && e->buffer->kind == Buffer::Kind::kScratch;
  });
  const bool is_busy = chases || collect(expressions, Op::kLoad).size() > 4 ||
                       !collect(expressions, Op::kReduce).empty() || (thread.lanes && thread.lanes->count.integer());
  return is_busy ? "1" : thread.width() > 1 ? "kWidth > 1 ? 2 : 4" : "4";
}

Kernel print_thread(const Thread& thread, Host& host) {
  const Stage& stage = thread.stage;
  const std::string name = host.names.fresh_type(stage.name);
  const Lanes* lanes = thread.lanes ? &*thread.lanes : nullptr;
  Body body(host, expressions_of(stage.stores), lanes != nullptr ? lanes->lane : Expr());
  Code extras;
  extras.line("static constexpr int kRepeats = {};", repeats_of(thread));
  extras.line("static constexpr bool kRepeatsShareItem = {};", thread.repeat.defined());
  extras.add(print_count(host, "items", stage.shape().product()));
  const bool may_be_wide = thread.width() > 1 && !thread.conditions[0].is(0);
  if (may_be_wide) {
    extras.add(print_fits(host, *lanes, thread.conditions));
  }
  if (!stage.condition.is(1)) {
    extras.line("PLUGSMITH_DEVICE bool wanted() const {{");
    const std::string condition = body.text(stage.condition);
    extras.add(std::exchange(body.code(), {})).line("return {};", condition).line("}}");
  }
  if (thread.repeat.defined()) {
    body.bind(thread.repeat, "repeat");
  }
  body.unflatten(stage.variables, "item");
  print_stores(body, lanes, stage.stores, true);
  return {
      print_struct(name, true, body, extras,
                   thread.repeat.defined() ? "auto operator()(Index item, int repeat)" : "auto operator()(Index item)"),
      fmt::format("{}<{}, Index{}>(problem)", stage.condition.is(1) ? "run_map" : "run_rare_map", name,
                  may_be_wide ? fmt::format(", {}", thread.width()) : ""),
      "map", name + ": " + (stage.condition.is(1) ? thread.summary : "seldom needed")};
}

}  // namespace

Kernel print_map(const Stage& original, Host& host) {
  Stage stage = original;
  collapse_axes(stage, 0, stage.variables.rank());
  const int period = stage.variables.empty() ? 1 : period_of(stage, stage.variables[-1]);
  const Expr repeats = period == 1 ? Expr(true) : is_multiple(extent_of(stage.variables[-1]), period);
  Stage banded = stage;
  const Expr repeat = period > 1 && !repeats.is(0) ? share_rows(banded) : Expr();
  Thread thread = choose_thread(banded, repeats.is(0) ? 1 : period, host);
  thread.repeat = repeat;
  thread.summary += repeat.defined() ? fmt::format(", in each of {} rows", repeats_of(thread)) : "";
  Kernel kernel = print_thread(thread, host);
  const auto add_ragged = [&](Expr is_regular, Thread other) {
    other.stage.name += "Ragged";
    const Kernel ragged = print_thread(other, host);
    kernel.types.add(ragged.types);
    kernel.call = fmt::format("{} ? {} : {}", host.condition({is_regular}), kernel.call, ragged.call);
  };
  if (!repeats.integer() && thread.lanes) {
    add_ragged(repeats, choose_thread(stage, 1, host));
  } else if (period == 1 && thread.width() > 1 && !thread.conditions[0].integer() &&
             has_loop_over_other_buffers(stage)) {
    add_ragged(thread.conditions[0], across_quarters(stage));
  }
  return kernel;
}

}  // namespace plugsmith::compiler

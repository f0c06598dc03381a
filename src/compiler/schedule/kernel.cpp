#include "compiler/schedule/kernel.h"

#include <set>

#include "compiler/ir/dump.h"
#include "compiler/ir/index.h"
#include "compiler/schedule/rows.h"

namespace plugsmith::compiler {
namespace {

ProductSchedule::Operand vectorize_operand(Source source, bool along_depth) {
  Expr& axis = source.variables[along_depth ? 2 : 1];
  Lanes lanes(extent_of(axis), 1, width_symbol());
  source.values = lanes.vectorize({substitute(source.values[0], {axis}, {lanes.position()})}, {}, Lanes::kExactly8);
  lanes.require_first(is_multiple(extent_of(axis), lanes.vector_width));
  axis = lanes.item;
  return {std::move(source), along_depth, std::move(lanes)};
}

/// An operand's vectors run along whichever axis leaves fewer loads scalar.
ProductSchedule schedule_product(const Stage& stage) {
  const auto cost = [](const Lanes& lanes) { return std::pair(lanes.aligned.empty(), lanes.gathers); };
  ProductSchedule schedule{stage, {}};
  for (const Source& source : stage.sources) {
    const ProductSchedule::Operand across = vectorize_operand(source, false);
    const ProductSchedule::Operand down = vectorize_operand(source, true);
    schedule.operands.push_back(cost(down.lanes) < cost(across.lanes) ? down : across);
  }
  return schedule;
}

/// A complex number in scratch memory is aligned, so its parts can come in one access.
bool is_aligned_pair(const Exprs& parts) {
  const Expr first = parts[0];
  return parts.size() == 2 && first->op == Op::kLoad && first->buffer->kind == Buffer::Kind::kScratch &&
         (first->args[1] % 2).is(0) && same(parts[1], load(*first->buffer, {first->args[1] + 1}, first->args[0]));
}

bool only_stores_result(const Stage& stage) {
  const auto& own = stage.as<routine::Fourier>();
  const Store& store = stage.stores[0];
  const Expr line = stage.variables[0];
  const Expr offset =
      ((line / own.stride * own.bins + stage.variables[1]) * own.stride + line % own.stride) * own.parts +
      stage.variables[2];
  return same(store.value, stage.accumulator) && store.guard.is(1) && same(store.indices[0], offset);
}

RoutineSchedule schedule_routine(const Stage& stage, bool streams) {
  RoutineSchedule schedule{stage};
  if (streams) {
    stream_inputs(schedule.stage);
  }
  if (!stage.is<routine::Fourier>()) {
    return schedule;
  }
  if (stage.stores.size() == 1 && only_stores_result(stage)) {  // The skeleton then writes whole complex numbers.
    schedule.stage.buffers = {stage.stores[0].buffer};
    schedule.stage.stores.clear();
  }
  for (Source& source : schedule.stage.sources) {
    if (const Expr first = source.values[0]; is_aligned_pair(source.values)) {
      const Expr vector = vector_load(*first->buffer, first->args[0], first->args[1], 1);
      source.values = {lane_of(vector, 0), lane_of(vector, 1)};
      schedule.vector_width = 2;
    }
  }
  return schedule;
}

bool prefers_streaming(const Stage& stage) {
  return stage.is<routine::Fourier>() && stage.as<routine::Fourier>().stride.is(1);
}

std::string dump_decided(const MapKernel& kernel) {
  constexpr std::array kLayouts = {"scalar", "contiguous", "planes", "tiles", "quarters"};
  Exprs inner;
  if (kernel.repeat.defined()) {
    inner.push_back(kernel.repeat);
  }
  if (kernel.lanes) {
    inner.push_back(kernel.lanes->lane);
  }
  return fmt::format("{} layout, vector width {}, unrolled {} times{}\n{}",
                     kLayouts.at(static_cast<size_t>(kernel.layout)), kernel.vector_width,
                     kernel.vector_width > 1 ? kernel.vector_unroll : kernel.scalar_unroll,
                     kernel.repeat.defined() ? " over rows" : "", dump_stage(kernel.stage, inner));
}

std::string dump_decided(const MapSchedule& schedule) {
  return "map schedule: " + dump_decided(schedule.kernel) +
         (schedule.ragged ? "for ragged shapes: " + dump_decided(*schedule.ragged) : "");
}

std::string dump_decided(const RowSchedule& schedule) {
  std::vector<Binding> bindings;
  for (const auto& [placeholder, value] : schedule.kept) {
    bindings.push_back({"keep", placeholder, value});
  }
  for (const auto& [combine, accumulator, term] : schedule.reductions) {
    bindings.push_back({std::string(functor_of(combine)), accumulator, term});
  }
  return fmt::format("{} schedule: vector width {}\n{}", schedule.is_strided ? "column" : "row",
                     schedule.lanes.vector_width,
                     dump_stage(schedule.stage, {schedule.lanes.item, schedule.lanes.lane}, bindings));
}

std::string dump_decided(const ProductSchedule& schedule) {
  Stage stage = schedule.stage;
  stage.sources = {schedule.operands[0].source, schedule.operands[1].source};
  return fmt::format("product schedule: vectors along {} and {}\n{}", schedule.operands[0].along_depth ? "K" : "M",
                     schedule.operands[1].along_depth ? "K" : "N", dump_stage(stage));
}

std::string dump_decided(const RoutineSchedule& schedule) {
  return fmt::format("routine schedule: vector width {}\n{}", schedule.vector_width, dump_stage(schedule.stage));
}

}  // namespace

KernelSchedule choose_schedule(const Stage& stage) {
  if (stage.is<routine::Product>()) {
    return schedule_product(stage);
  }
  if (!stage.is<routine::Map>()) {
    return schedule_routine(stage, prefers_streaming(stage));
  }
  if (const std::optional<Stage> joined = join_rows(stage)) {
    return schedule_rows(*joined, 8, 0);  // All its reductions are made in one pass.
  }
  if (row_layout(stage)) {
    return schedule_rows(stage);
  }
  return schedule_map(stage);
}

std::vector<KernelSchedule> candidates(const Stage& stage) {
  std::vector<KernelSchedule> all = {choose_schedule(stage)};
  if (stage.is<routine::Recurrence>()) {
    return all;  // Its skeleton has one way to run.
  }
  if (stage.is<routine::Product>()) {
    for (const int axes : {0, 1, 2, 3}) {
      all.emplace_back(ProductSchedule{
          stage,
          {vectorize_operand(stage.sources[0], axes / 2 != 0), vectorize_operand(stage.sources[1], axes % 2 != 0)}});
    }
  } else if (!stage.is<routine::Map>()) {
    all.emplace_back(schedule_routine(stage, !prefers_streaming(stage)));
  } else if (row_layout(stage)) {
    all.insert(all.end(), {schedule_rows(stage, 2), schedule_rows(stage, 8, 0)});
    if (!std::get<RowSchedule>(all[0]).has_columns) {  // Else each element would repeat its row's reductions.
      all.emplace_back(schedule_map(stage));
    }
  } else {
    add_map_candidates(stage, all);
  }
  std::vector<KernelSchedule> distinct;
  std::set<std::string> seen;
  for (KernelSchedule& schedule : all) {
    if (seen.insert(dump_schedule(schedule)).second) {
      distinct.push_back(std::move(schedule));
    }
  }
  return distinct;
}

Schedules choose_schedules(const Program& program, size_t first, size_t tactics) {
  width_symbol();  // Factors are ordered by age, so it is made before any that a schedule adds.
  Schedules schedules;
  for (const Stage* stage : launches_of(program.stages)) {
    const std::vector<KernelSchedule> all =
        first + tactics == 1 ? std::vector{choose_schedule(*stage)} : candidates(*stage);
    const auto begin = all.begin() + static_cast<int64_t>(first % all.size());
    schedules[stage] = {begin, begin + std::min<int64_t>(static_cast<int64_t>(tactics), all.end() - begin)};
  }
  return schedules;
}

std::string dump_schedule(const KernelSchedule& schedule) {
  return std::visit([](const auto& one) { return dump_decided(one); }, schedule);
}

}  // namespace plugsmith::compiler

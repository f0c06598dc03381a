#include "compiler/schedule/interpreter.h"

namespace plugsmith::compiler {

void ScheduledInterpreter::launch(const Stage& stage) {
  std::visit([&](const auto& schedule) { run(schedule); }, schedules_.at(&stage).front());
}

void ScheduledInterpreter::run_items(const MapKernel& kernel, int64_t width, int64_t first) {
  bind_symbol(width_symbol(), {width});
  Exprs inner = kernel.repeat.defined() ? Exprs{kernel.repeat} : Exprs();
  if (kernel.lanes) {
    inner.push_back(kernel.lanes->lane);
  }
  int64_t item = 0;
  for_each(kernel.stage.variables, [&] {
    if (item++ >= first) {
      store_all(kernel.stage, inner, kernel.lanes ? kernel.lanes->lane : Expr());
    }
  });
}

void ScheduledInterpreter::run(const MapSchedule& schedule) {
  const MapKernel& kernel = schedule.ragged && index(schedule.is_regular) == 0 ? *schedule.ragged : schedule.kernel;
  int64_t done = 0;
  if (kernel.vector_width > 1 && holds(kernel.lanes->conditions)) {
    run_items(kernel, kernel.vector_width, 0);
    done = model::volume(extents(kernel.stage.shape())) * kernel.vector_width;
  }
  run_items(kernel, 1, done);
}

void ScheduledInterpreter::run(const RowSchedule& schedule) {
  const Lanes& lanes = schedule.lanes;
  bind_symbol(width_symbol(), {holds(lanes.conditions) ? lanes.vector_width : 1});
  const auto for_each_element = [&](const std::function<void()>& visit) {
    for_each(Exprs{lanes.item, lanes.lane}, [&] {
      for (const RowSchedule::Kept& kept : schedule.kept) {
        bind(kept.placeholder, value(kept.value));
      }
      visit();
    });
  };
  for_each(schedule.stage.variables, [&] {
    for (const RowSchedule::Reduction& reduction : schedule.reductions) {
      const Scalar type = reduction.accumulator->type;
      Number total = identity_of(reduction.combine, type);
      for_each_element([&] { total = combine_numbers(reduction.combine, type, total, value(reduction.term)); });
      bind(reduction.accumulator, total);
    }
    if (schedule.has_columns) {
      for_each_element([&] { store_all(schedule.stage, {}, lanes.lane); });
    } else {
      store_all(schedule.stage);
    }
  });
}

void ScheduledInterpreter::run(const ProductSchedule& schedule) {
  const Lanes& left = schedule.operands[0].lanes;
  const int64_t width = holds(left.conditions) && holds(schedule.operands[1].lanes.conditions) ? left.vector_width : 1;
  bind_symbol(width_symbol(), {width});
  multiply(schedule.stage, [&](size_t side, model::Extents at) {
    const ProductSchedule::Operand& operand = schedule.operands[side];
    int64_t& position = at[operand.along_depth ? 2 : 1];
    bind(operand.lanes.lane, {position % width});
    position /= width;
    return read(operand.source, at);
  });
}

void ScheduledInterpreter::run(const RoutineSchedule& schedule) {
  bind_symbol(width_symbol(), {schedule.vector_width});
  Interpreter::launch(schedule.stage);
}

}  // namespace plugsmith::compiler

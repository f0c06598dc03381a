// Runs a program as its schedules lay it out, so that a fault of a schedule shows without compiling anything.
#pragma once

#include "compiler/ir/interpreter.h"
#include "compiler/schedule/kernel.h"

namespace plugsmith::compiler {

/// An interpreter that takes the vector widths and the kernels that the sdk's skeletons would, for aligned buffers.
class ScheduledInterpreter : public Interpreter {
 public:
  ScheduledInterpreter(const Program& program, const std::vector<model::Array>& inputs, Schedules schedules)
      : Interpreter(program, inputs), schedules_(std::move(schedules)) {}

 private:
  void launch(const Stage& stage) override;
  void run(const MapSchedule& schedule);
  void run(const RowSchedule& schedule);
  void run(const ProductSchedule& schedule);
  void run(const RoutineSchedule& schedule);
  void run_items(const MapKernel& kernel, int64_t width, int64_t first);

  Schedules schedules_;
};

}  // namespace plugsmith::compiler

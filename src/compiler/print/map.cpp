// Bodies for kernels/map.h.
#include "compiler/print/kernels.h"

namespace plugsmith::compiler {
namespace {

std::string summary_of(const MapKernel& kernel) {
  if (!kernel.stage.condition.is(1)) {
    return "seldom needed";
  }
  const int lanes = kernel.lanes ? kernel.lanes->period * kernel.lanes->vector_width : 1;
  const std::array<std::string, 5> by_layout = {
      "one element for each thread", fmt::format("{} neighbours for each thread", lanes),
      fmt::format("{} planes for each thread, which share their coordinates", lanes),
      fmt::format("{} neighbours for each thread, in tiles", lanes),
      "an element of each quarter of a row for each thread"};
  return by_layout.at(static_cast<size_t>(kernel.layout)) +
         (kernel.repeat.defined() ? fmt::format(", in each of {} rows", kernel.vector_unroll) : "");
}

Kernel print_map(const MapKernel& kernel, const std::string& suffix, Symbols& symbols) {
  const Stage& stage = kernel.stage;
  const std::string name = symbols.names.fresh_type(stage.name + suffix);
  const Expr lane = kernel.lanes ? kernel.lanes->lane : Expr();
  Body body(symbols, expressions_of(stage.stores), lane);
  Code extras;
  if (kernel.vector_unroll == kernel.scalar_unroll) {
    extras.line("static constexpr int kRepeats = {};", kernel.scalar_unroll);
  } else {
    extras.line("static constexpr int kRepeats = kWidth > 1 ? {} : {};", kernel.vector_unroll, kernel.scalar_unroll);
  }
  extras.line("static constexpr bool kRepeatsShareItem = {};", kernel.repeat.defined());
  extras.add(print_count(symbols, "items", stage.shape().product()));
  if (kernel.vector_width > 1) {
    extras.add(print_fits(symbols, *kernel.lanes));
  }
  if (!stage.condition.is(1)) {
    extras.line("PLUGSMITH_DEVICE bool wanted() const {{");
    const std::string condition = body.text(stage.condition);
    extras.add(std::exchange(body.code(), {})).line("return {};", condition).line("}}");
  }
  if (kernel.repeat.defined()) {
    body.bind(kernel.repeat, "repeat");
  }
  body.unflatten(stage.variables, "item");
  print_stores(body, lane, stage.stores, true);
  return {
      print_struct(name, true, body, extras,
                   kernel.repeat.defined() ? "auto operator()(Index item, int repeat)" : "auto operator()(Index item)"),
      fmt::format("{}<{}, Index{}>(problem)", stage.condition.is(1) ? "run_map" : "run_rare_map", name,
                  kernel.vector_width > 1 ? fmt::format(", {}", kernel.vector_width) : ""),
      "map", name + ": " + summary_of(kernel)};
}

}  // namespace

Kernel print_kernel(const MapSchedule& schedule, Symbols& symbols) {
  Kernel kernel = print_map(schedule.kernel, "", symbols);
  if (schedule.ragged) {
    const Kernel ragged = print_map(*schedule.ragged, "Ragged", symbols);
    kernel.types.add(ragged.types);
    kernel.call = fmt::format("{} ? {} : {}", symbols.condition({schedule.is_regular}), kernel.call, ragged.call);
  }
  return kernel;
}

}  // namespace plugsmith::compiler

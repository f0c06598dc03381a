// Sources, epilogues and calls for the skeletons other than map.h and rows.h.
#include "compiler/print/kernels.h"

namespace plugsmith::compiler {
namespace {

/// One of the sdk's skeletons, with a routine's options as its leading template arguments.
struct Skeleton {
  std::string header;
  std::string function;
  std::string options;
  std::string summary;
};

Skeleton skeleton_of(const Routine& any) {
  if (const auto* scan = std::get_if<routine::Scan>(&any)) {
    return {"scan", "run_scan", fmt::format("{}, ", functor_of(scan->combine)), "running totals"};
  }
  if (const auto* sort = std::get_if<routine::Sort>(&any)) {
    return {"sort", "run_sort", fmt::format("{}, ", sort->descending), "a stable sort"};
  }
  if (const auto* distinct = std::get_if<routine::Distinct>(&any)) {
    return {"distinct", "run_distinct", fmt::format("{}, ", !distinct->columns.is(1)),
            "a hash table, and a sort of what is distinct"};
  }
  if (const auto* fourier = std::get_if<routine::Fourier>(&any); fourier != nullptr && fourier->is_short) {
    return {"short_fourier", "run_short_fourier",
            fmt::format("{}, {}, {}, {}, ", fourier->inverse, fourier->parts, *fourier->length.integer(),
                        *fourier->bins.integer()),
            "a fast Fourier transform for each thread"};
  }
  if (const auto* fourier = std::get_if<routine::Fourier>(&any); fourier != nullptr && fourier->height.defined()) {
    return {"plane_fourier", "run_plane_fourier", "", "fast Fourier transforms along both axes"};
  }
  if (const auto* fourier = std::get_if<routine::Fourier>(&any)) {
    return {
        "fourier", "run_fourier",
        fmt::format("{}, {}, {}, {}, ", fourier->inverse, fourier->real_input, fourier->parts, fourier->stride.is(1)),
        "fast Fourier transforms"};
  }
  if (std::holds_alternative<routine::Filter>(any)) {
    return {"filter", "run_filter", "", "a filter along both axes, through shared memory"};
  }
  return {"eliminate", "run_elimination", "", "elimination with pivoting"};
}

std::string parameters(Body& body, const Exprs& variables) {
  std::vector<std::string> all;
  for (const Expr& e : variables) {
    std::string name = "/*zero*/";
    if (e->op == Op::kVariable) {
      name = e->name == "item" ? "item" : body.fresh(e->name == "row" ? "line" : e->name);
      body.bind(e, name);
    }
    all.push_back(fmt::format("{} {}", cpp_name(e->type), name));
  }
  return fmt::format("{}", fmt::join(all, ", "));
}

std::string list_of(Body& body, const Exprs& values) {
  std::vector<std::string> texts;
  std::ranges::transform(values, std::back_inserter(texts), [&](Expr e) { return body.text(e); });
  return fmt::format("{}", fmt::join(texts, ", "));
}

/// Each function prints a struct into `types`, and gives its name.
struct FunctorPrinter {
  std::string source(const Source& source, int vector_width) {
    std::string name = symbols.names.fresh_type(stage.name + source.name);
    Body body(symbols, source.values);
    const std::string list = parameters(body, source.variables);
    const std::string values = list_of(body, source.values);
    std::string type(cpp_name(source.values[0]->type));
    if (source.values.size() == 1) {
      body.code().line("return {};", values);
    } else {
      body.code().line("return {{{{{}}}}};", values);
      type = fmt::format("Lanes<{}, {}>", type, source.values.size());
    }
    const Code width = vector_width == 1 ? Code() : Code().line("static constexpr int kWidth = {};", vector_width);
    types.add(print_struct(name, false, body, width, fmt::format("{} operator()({})", type, list)));
    return name;
  }

  std::string operand(const ProductSchedule::Operand& operand) {
    std::string name = symbols.names.fresh_type(stage.name + operand.source.name);
    Body body(symbols, operand.source.values, operand.lanes.lane);
    const std::string list = parameters(body, operand.source.variables);
    const std::string values = body.gather_lanes(operand.source.values[0], "values");
    body.code().line("return {};", values);
    Code extras;
    extras.line("static constexpr bool kAlongDepth = {};", operand.along_depth).add(print_fits(symbols, operand.lanes));
    types.add(print_struct(name, true, body, extras, fmt::format("auto operator()({})", list)));
    return name;
  }

  std::string epilogue() {
    std::string name = symbols.names.fresh_type(stage.name + "Result");
    Body body(symbols, expressions_of(stage.stores));
    const std::string list = parameters(body, stage.variables + Exprs{stage.accumulator});
    const bool defers_stores = std::holds_alternative<routine::Fourier>(stage.routine);
    print_stores(body, {}, stage.stores, defers_stores);
    types.add(
        print_struct(name, false, body, {}, fmt::format("{} operator()({})", defers_stores ? "auto" : "void", list)));
    return name;
  }

  /// Prints the state and two functors, and gives those as arguments.
  std::string recurrence(const routine::Recurrence& own) {
    constexpr size_t kLoadsInFlight = 32;
    const std::string state = symbols.names.fresh_type(stage.name + "State");
    Names members;
    const Exprs& next = stage.sources[1].values;
    std::vector<std::string> fields;
    types.line("struct {} {{", state);
    for (const Expr& part : own.state) {
      types.line("{} {};", cpp_name(part->type), fields.emplace_back(members.fresh(part->name)));
    }
    types.line("}};").blank();

    const std::string start = symbols.names.fresh_type(stage.name + "Start");
    Body first(symbols, stage.sources[0].values);
    const std::string item = parameters(first, stage.variables.slice(0, 1));
    const std::string values = list_of(first, stage.sources[0].values);
    first.code().line("return {{{}}};", values);
    types.add(print_struct(start, false, first, {}, fmt::format("{} operator()({})", state, item)));

    const std::string step = symbols.names.fresh_type(stage.name + "Step");
    const Exprs roots = next + expressions_of(stage.stores);
    Body body(symbols, roots);
    const std::string list = parameters(body, stage.variables);
    const std::string name = body.fresh("state");
    body.block(
        fmt::format("return [=](const {0}& {1}) -> {0}", state, name),
        [&] {
          for (int index = 0; index < own.state.rank(); ++index) {
            body.bind(own.state[index], name + "." + fields[index]);
          }
          print_stores(body, {}, stage.stores, false);
          const std::string after = list_of(body, next);
          body.code().line("return {{{}}};", after);
        },
        "};");
    const size_t ahead = std::clamp<size_t>(kLoadsInFlight / std::max<size_t>(loads_in(roots).size(), 1), 1, 8);
    types.add(print_struct(step, false, body, Code().line("static constexpr int kAhead = {};", ahead),
                           fmt::format("auto operator()({})", list)));
    return fmt::format("{}<Index>(problem), {}<Index>(problem)", start, step);
  }

  const Stage& stage;
  Symbols& symbols;
  Code types = {};
};

std::string print_arguments(const Stage& stage, const Symbols& symbols) {
  std::vector<std::string> all;
  for (const Expr& size : stage.sizes()) {
    all.push_back(symbols.number(size));
  }
  return fmt::format("{}", fmt::join(all, ", "));
}

}  // namespace

Kernel print_kernel(const ProductSchedule& schedule, Symbols& symbols) {
  const Stage& stage = schedule.stage;
  const Element operands = stage.as<routine::Product>().operands;
  FunctorPrinter printer{stage, symbols};
  const std::array<std::string, 3> parts = {printer.operand(schedule.operands[0]),
                                            printer.operand(schedule.operands[1]), printer.epilogue()};
  return {printer.types,
          fmt::format("run_product<{}, {}<Index>, Index>(problem, {})",
                      operands == Proto::INT8 ? "SmallInteger" : cpp_name(operands), fmt::join(parts, ", "),
                      print_arguments(stage, symbols)),
          "product",
          stage.name + (operands == Proto::INT8 || is_narrow_float(operands) ? ": tiles on tensor cores"
                                                                             : ": tiles in full precision")};
}

Kernel print_kernel(const RoutineSchedule& schedule, Symbols& symbols) {
  const Stage& stage = schedule.stage;
  if (const auto* draw = std::get_if<routine::Draw>(&stage.routine)) {
    return {
        {},
        fmt::format("run_draw(problem.call, problem.{}, {})", symbols.buffers.at(stage.buffers[0]), draw->is_seeded),
        "random",
        stage.name + ": the number of this run"};
  }
  FunctorPrinter printer{stage, symbols};
  if (const auto* recurrence = std::get_if<routine::Recurrence>(&stage.routine)) {
    const std::string functors = printer.recurrence(*recurrence);
    return {printer.types,
            fmt::format("run_recurrence<Index>(problem.stream, {}, {})", functors, print_arguments(stage, symbols)),
            "recurrence", stage.name + ": a loop whose state stays in registers"};
  }
  std::string arguments;
  for (const Source& source : stage.sources) {
    arguments += printer.source(source, schedule.vector_width) + "<Index>(problem), ";
  }
  if (!stage.stores.empty()) {
    arguments += printer.epilogue() + "<Index>(problem), ";
  }
  for (const Buffer* buffer : stage.buffers) {
    arguments += "problem." + symbols.buffers.at(buffer) + ", ";
  }
  const Skeleton skeleton = skeleton_of(stage.routine);
  return {printer.types,
          fmt::format("{}<{}Index>(problem.stream, {}{})", skeleton.function, skeleton.options, arguments,
                      print_arguments(stage, symbols)),
          skeleton.header, fmt::format("{}: {}", stage.name, skeleton.summary)};
}

}  // namespace plugsmith::compiler

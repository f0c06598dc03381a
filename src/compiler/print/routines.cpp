// Sources, sinks and calls for the skeletons other than map.h and rows.h.
#include <algorithm>

#include "compiler/ir/index.h"
#include "compiler/print/kernels.h"
#include "compiler/schedule/lanes.h"

namespace plugsmith::compiler {
namespace {

std::string parameters(Body& body, const Exprs& variables) {
  std::vector<std::string> all;
  for (const Expr& e : variables) {
    const std::string name = e->op != Op::kVariable ? ""
                             : e->name == "item"    ? "item"
                                                    : body.fresh(e->name == "row" ? "line" : e->name);
    all.push_back(fmt::format("{} {}", cpp_name(e->type), name.empty() ? "/*zero*/" : name));
    if (!name.empty()) {
      body.bind(e, name);
    }
  }
  return fmt::format("{}", fmt::join(all, ", "));
}

/// A complex number in scratch memory is aligned, so its parts come in one access.
Exprs as_one_load(const Exprs& parts) {
  const Expr first = parts[0];
  if (parts.size() != 2 || first->op != Op::kLoad || first->buffer->kind != Buffer::Kind::kScratch ||
      !(first->args[1] % 2).is(0) || !same(parts[1], load(*first->buffer, {first->args[1] + 1}, first->args[0]))) {
    return parts;
  }
  const Expr run =
      Arena::intern({.op = Op::kLoad, .type = first->type, .args = first->args, .value = {1}, .buffer = first->buffer});
  return {lane_of(run, 0), lane_of(run, 1)};
}

class RoutinePrinter {
 public:
  RoutinePrinter(Stage stage, Host& host) : stage_(std::move(stage)), host_(host) {
    if (stage_.routine == Routine::kFourier && stage_.options[3] != 0) {
      stream_inputs(stage_);
    }
  }

  Kernel print() {
    const std::vector<int64_t>& options = stage_.options;
    switch (stage_.routine) {
      case Routine::kProduct: return product();
      case Routine::kDraw: return draw();
      case Routine::kScan:
        return call("scan", "run_scan", fmt::format("{}, ", functor_of(static_cast<Op>(options[0]))), "running totals");
      case Routine::kSort: return call("sort", "run_sort", fmt::format("{}, ", options[0] != 0), "a stable sort");
      case Routine::kDistinct:
        return call("distinct", "run_distinct", fmt::format("{}, ", options[0] != 0),
                    "a hash table, and a sort of what is distinct");
      case Routine::kFourier:
        return call("fourier", "run_fourier",
                    fmt::format("{}, {}, {}, {}, ", options[0] != 0, options[1] != 0, options[2], options[3] != 0),
                    "fast Fourier transforms");
      default: return call("eliminate", "run_elimination", "", "elimination with pivoting");
    }
  }

 private:
  std::string source(const Source& source) {
    std::string name = host_.names.fresh_type(stage_.name + source.name);
    const Exprs parts = as_one_load(source.values);
    Body body(host_, parts);
    const std::string list = parameters(body, source.variables);
    std::vector<std::string> values;
    std::ranges::transform(parts, std::back_inserter(values), [&](Expr e) { return body.text(e); });
    const std::string_view type = cpp_name(source.values[0]->type);
    const Code width = same(parts, source.values) ? Code() : Code().line("static constexpr int kWidth = 2;");
    body.code().line(fmt::runtime(values.size() == 1 ? "return {};" : "return {{{{{}}}}};"), fmt::join(values, ", "));
    types_.add(print_struct(
        name, false, body, width,
        fmt::format("{} operator()({})",
                    values.size() == 1 ? std::string(type) : fmt::format("Lanes<{}, {}>", type, values.size()), list)));
    return name;
  }

  std::string sink() {
    std::string name = host_.names.fresh_type(stage_.name + "Result");
    Body body(host_, expressions_of(stage_.stores));
    const std::string list = parameters(body, stage_.variables + Exprs{stage_.result});
    print_stores(body, nullptr, stage_.stores, false);
    types_.add(print_struct(name, false, body, {}, fmt::format("void operator()({})", list)));
    return name;
  }

  /// Its lanes run along the outer index or the depth, whichever makes fewer loads single.
  std::string operand(const Source& source) {
    const auto along = [&](int axis) {
      Lanes lanes(extent_of(source.variables[axis]), 1, host_.width);
      const Expr value = lanes.widen({substitute(source.values[0], {source.variables[axis]}, {lanes.position()})}, {},
                                     Lanes::kExactly8)[0];
      return std::pair(lanes, value);
    };
    const auto across = along(1);
    const auto down = along(2);
    const auto rank = [](const Lanes& lanes) { return std::pair(lanes.aligned.empty(), lanes.gathers); };
    const int axis = rank(down.first) < rank(across.first) ? 2 : 1;
    const auto& [lanes, value] = axis == 2 ? down : across;

    std::string name = host_.names.fresh_type(stage_.name + source.name);
    Body body(host_, {value}, lanes.lane);
    const std::string list = parameters(body, source.variables.with(axis, lanes.item));
    const std::string values = body.gather_lanes(value, "values");
    body.code().line("return {};", values);
    Code extras;
    extras.line("static constexpr bool kAlongDepth = {};", axis == 2);
    extras.add(print_fits(host_, lanes, {is_multiple(extent_of(source.variables[axis]), lanes.widest)}));
    types_.add(print_struct(name, true, body, extras, fmt::format("auto operator()({})", list)));
    return name;
  }

  std::string sizes() const {
    std::vector<std::string> all;
    std::ranges::transform(stage_.arguments, std::back_inserter(all), [&](Expr e) { return host_.number(e); });
    return fmt::format("{}", fmt::join(all, ", "));
  }

  Kernel product() {
    const auto operands = static_cast<Element>(stage_.options[0]);
    const std::array<std::string, 3> parts = {operand(stage_.sources[0]), operand(stage_.sources[1]), sink()};
    return {types_,
            fmt::format("run_product<{}, {}<Index>, Index>(problem, {})",
                        operands == Proto::INT8 ? "SmallInteger" : cpp_name(operands), fmt::join(parts, ", "), sizes()),
            "product",
            stage_.name + (operands == Proto::INT8 || is_narrow_float(operands) ? ": tiles on tensor cores"
                                                                                : ": tiles in full precision")};
  }

  Kernel draw() const {
    const bool is_seeded = stage_.arguments[0].is(1);
    return {types_,
            fmt::format("run_draw(problem.call, problem.{}, {})", host_.buffers.at(stage_.buffers[0]), is_seeded),
            "random", stage_.name + ": the number of this run"};
  }

  Kernel call(const std::string& skeleton, std::string_view function, const std::string& options,
              std::string_view summary) {
    std::string arguments;
    for (const Source& own : stage_.sources) {
      arguments += source(own) + "<Index>(problem), ";
    }
    arguments += stage_.stores.empty() ? "" : sink() + "<Index>(problem), ";
    for (const Buffer* buffer : stage_.buffers) {
      arguments += "problem." + host_.buffers.at(buffer) + ", ";
    }
    return {types_, fmt::format("{}<{}Index>(problem.stream, {}{})", function, options, arguments, sizes()), skeleton,
            fmt::format("{}: {}", stage_.name, summary)};
  }

  Stage stage_;
  Host& host_;
  Code types_;
};

}  // namespace

Kernel print_routine(const Stage& stage, Host& host) { return RoutinePrinter(stage, host).print(); }

}  // namespace plugsmith::compiler

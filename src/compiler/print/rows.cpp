// Bodies for kernels/rows.h.
#include "base/text.h"
#include "compiler/print/kernels.h"

namespace plugsmith::compiler {
namespace {

void for_each_place(Body& body, Expr item, const std::function<void()>& inside) {
  body.block(
      "row.for_each([&](Place<Index> place)",
      [&] {
        body.bind(item, "place.item");
        inside();
      },
      "});");
}

void print_kept(Body& body, Expr item, const RowSchedule::Kept& kept) {
  const std::string name = body.fresh("kept_" + kept.placeholder->name);
  body.block(
      fmt::format("const auto {} = row.keep([&](Index item)", name),
      [&] {
        body.bind(item, "item");
        const std::string values = body.gather_lanes(kept.value, "values");
        body.code().line("return {};", values);
      },
      "});");
  body.bind(kept.placeholder, name);
}

/// Prints one pass over the row, for the first reduction and those after it that need none of the pass's results.
/// Gives how many that is.
size_t print_pass(Body& body, Expr item, std::span<const RowSchedule::Reduction> reductions) {
  std::vector<std::string> names;
  body.code().blank();
  for (const RowSchedule::Reduction& next : reductions) {
    if (std::ranges::any_of(reductions.first(names.size()),
                            [&](const auto& earlier) { return depends_on(next.term, earlier.accumulator); })) {
      break;
    }
    const Scalar type = next.accumulator->type;
    body.code().line("{} {} = {};", cpp_name(type), names.emplace_back(body.fresh(next.accumulator->name)),
                     print_literal(neutral_of(next.combine, type)));
  }
  for_each_place(body, item, [&] {
    body.for_lanes([&] {
      for (size_t index = 0; index < names.size(); ++index) {
        body.accumulate(names[index], reductions[index].combine, reductions[index].term);
      }
    });
  });
  for (size_t index = 0; index < names.size(); ++index) {
    body.code().line("{0} = row.reduce({1}(), {0});", names[index], functor_of(reductions[index].combine));
    body.bind(reductions[index].accumulator, names[index]);
  }
  body.code().blank();
  return names.size();
}

}  // namespace

Kernel print_kernel(const RowSchedule& schedule, Symbols& symbols) {
  const Stage& stage = schedule.stage;
  const Lanes& lanes = schedule.lanes;
  Exprs roots;
  std::ranges::transform(schedule.kept, std::back_inserter(roots), &RowSchedule::Kept::value);
  std::ranges::transform(schedule.reductions, std::back_inserter(roots), &RowSchedule::Reduction::term);
  Body body(symbols, roots + expressions_of(stage.stores), lanes.lane);
  body.unflatten(stage.variables, "row.index");
  for (const RowSchedule::Kept& kept : schedule.kept) {
    print_kept(body, lanes.item, kept);
  }
  for (std::span rest(schedule.reductions); !rest.empty();) {
    rest = rest.subspan(print_pass(body, lanes.item, rest));
  }
  if (schedule.has_columns) {
    for_each_place(body, lanes.item, [&] { print_stores(body, lanes.lane, stage.stores, false); });
  } else {
    body.block("if (row.leads)", [&] { print_stores(body, {}, stage.stores, false); });
  }

  const std::string name = symbols.names.fresh_type(stage.name);
  Code extras;
  extras.add(print_count(symbols, "rows", stage.shape().product())).add(print_count(symbols, "items", lanes.items));
  if (!schedule.is_strided) {
    extras.add(print_fits(symbols, lanes));
  }
  return {print_struct(name, true, body, extras, "void operator()(const Row<Index, kWidth>& row)"),
          schedule.is_strided ? fmt::format("run_columns<{}, Index>(problem)", name)
                              : fmt::format("run_rows<{}, Index, {}>(problem)", name, lanes.vector_width),
          "rows",
          fmt::format("{}: a team of threads for each {}, which makes {} in registers", name,
                      schedule.is_strided ? "column" : "row", count_of(schedule.reductions.size(), "reduction"))};
}

}  // namespace plugsmith::compiler

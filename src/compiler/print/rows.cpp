// Bodies for kernels/rows.h.
#include "compiler/schedule/rows.h"

#include <algorithm>

#include "base/text.h"
#include "compiler/ir/index.h"
#include "compiler/print/kernels.h"
#include "compiler/schedule/lanes.h"

namespace plugsmith::compiler {
namespace {

/// The values that several passes over the row need, and those of the first pass, whose loads should start together.
Exprs worth_keeping(const std::vector<Exprs>& passes, const Exprs& results, Expr lane) {
  constexpr size_t kMostKept = 2;
  ExprMap<int> users;
  for (const Exprs& pass : passes) {
    walk(pass, [&](Expr e) { return ++users[e] > 0 && e->reads; });
  }
  Exprs kept;
  for (const int least_users : {2, 1}) {
    walk(kept.empty() ? passes[0] : Exprs(), [&](Expr e) {
      const bool is_ready = std::ranges::none_of(results, [&](Expr result) { return depends_on(e, result); });
      const bool keeps = e->reads && depends_on(e, lane) && is_ready && users[e] >= least_users;
      if (keeps && kept.size() < kMostKept) {
        kept.push_back(e);
      }
      return e->reads && !keeps && e->op != Op::kReduce;
    });
  }
  return kept;
}

class RowPrinter {
 public:
  RowPrinter(Stage stage, const RowLayout& layout, Host& host)
      : host_(host), stage_(std::move(stage)), lanes_(layout.length, 1, host.width) {
    // Each reduction becomes a pass, and a placeholder in those after it. The passes ride along as stores.
    const size_t stores = stage_.stores.size();
    for (const Expr& reduction : layout.reductions) {
      const Nest nest(reduction);
      const Expr body = substitute(nest.body, layout.reductions.slice(0, results_.rank()), results_);
      stage_.stores.push_back(
          {nullptr, {0}, substitute(body, nest.variables, unflatten(lanes_.position(), nest.shape))});
      results_.push_back(
          placeholder(reduction->name.empty() ? std::string(functor_of(nest.combine)) + "OfRow" : reduction->name,
                      reduction->type));
      combines_.push_back(nest.combine);
    }
    stage_.transform(substitution(layout.reductions, results_));
    const Exprs along = stage_.variables.slice(layout.rank);
    has_columns_ = !stage_.shape().slice(layout.rank).product().is(1);
    stage_.transform(substitution(along, unflatten(lanes_.position(), stage_.shape().slice(layout.rank))));
    stage_.variables.resize(layout.rank);
    collapse_axes(stage_, 0, layout.rank);
    std::ranges::transform(std::span(stage_.stores).subspan(stores), std::back_inserter(terms_), &Store::value);
    stage_.stores.resize(stores);
    length_ = layout.length;
  }

  Kernel print() {
    static const Function recall{"kept", "{1}(place)", 0, nullptr};
    std::vector<Exprs> passes;
    std::ranges::transform(terms_, std::back_inserter(passes), [](Expr term) { return Exprs{term}; });
    passes.push_back(expressions_of(stage_.stores));
    const Exprs kept = worth_keeping(passes, results_, lanes_.lane);
    Exprs keepers;
    Exprs stand_ins;
    for (const Expr& e : kept) {
      keepers.push_back(
          placeholder(e->name.empty() ? (e->op == Op::kLoad ? e->buffer->name : "values") : e->name, e->type));
      const Expr recalled = call(recall, {keepers.back(), lanes_.item}, e->type);
      stand_ins.push_back(lane_of(named(recalled, keepers.back()->name + "_lanes"), lanes_.lane));
    }
    const Exprs all = lanes_.widen(kept + substitution(kept, stand_ins)(terms_ + passes.back()),
                                   has_columns_ ? stage_.stores : std::vector<Store>());

    Body body(host_, all, lanes_.lane);
    body.unflatten(stage_.variables, "row.index");
    for (int index = 0; index < kept.rank(); ++index) {
      const std::string name = body.fresh("kept_" + keepers[index]->name);
      body.block(
          fmt::format("const auto {} = row.keep([&](Index item)", name),
          [&] {
            body.bind(lanes_.item, "item");
            const std::string values = body.gather_lanes(all[index], "values");
            body.code().line("return {};", values);
          },
          "});");
      body.bind(keepers[index], name);
    }
    for (int pass = 0; pass < terms_.rank(); ++pass) {
      print_pass(body, pass, all[kept.rank() + pass]);
    }
    const std::vector<Store> stores = with_expressions(stage_.stores, all.slice(kept.rank() + terms_.rank()));
    if (has_columns_) {
      for_each_place(body, [&] { print_stores(body, &lanes_, stores, false); });
    } else {
      body.block("if (row.leads)", [&] { print_stores(body, nullptr, stores, false); });
    }

    const std::string name = host_.names.fresh_type(stage_.name);
    Code extras;
    extras.add(print_count(host_, "rows", stage_.shape().product())).add(print_count(host_, "items", lanes_.items));
    extras.add(print_fits(host_, lanes_, {is_multiple(length_, lanes_.widest)}));
    return {print_struct(name, true, body, extras, "void operator()(const Row<Index, kWidth>& row)"),
            fmt::format("run_rows<{}, Index, {}>(problem)", name, lanes_.widest), "rows",
            fmt::format("{}: a team of threads for each row, which makes {} in registers", name,
                        count_of(terms_.size(), "reduction"))};
  }

 private:
  void for_each_place(Body& body, const std::function<void()>& inside) const {
    body.block(
        "row.for_each([&](Place<Index> place)",
        [&] {
          body.bind(lanes_.item, "place.item");
          inside();
        },
        "});");
  }

  void print_pass(Body& body, int pass, Expr term) const {
    const Expr result = results_[pass];
    const std::string name = body.fresh(result->name);
    body.code().blank().line("{} {} = {};", cpp_name(result->type), name,
                             print_literal(neutral_of(combines_[pass], result->type)));
    for_each_place(body, [&] { body.for_lanes([&] { body.accumulate(name, combines_[pass], term); }); });
    body.code().line("{0} = row.reduce({1}(), {0});", name, functor_of(combines_[pass])).blank();
    body.bind(result, name);
  }

  Host& host_;
  Stage stage_;
  Lanes lanes_;
  Expr length_;
  bool has_columns_;
  Exprs terms_;
  Exprs results_;
  std::vector<Op> combines_;
};

}  // namespace

Kernel print_rows(const Stage& stage, Host& host) { return RowPrinter(stage, *row_layout(stage), host).print(); }

}  // namespace plugsmith::compiler

#include "plan/rewrites/padding.h"

#include "base/text.h"
#include "model/declarations.h"
#include "model/definitions.h"
#include "model/loops.h"
#include "plan/rewrites/ragged_scope.h"
#include "target/control_flow.h"

namespace plugsmith::plan {
namespace {

using Carried = LoopParts::Carried;

/// The axes of a carried value that vary, each with what an iteration adds to it, if that is a constant.
using Growths = std::map<int, std::optional<int64_t>>;

/// By the name of the body's input.
using VaryingAxes = std::map<std::string, Growths>;

/// One pass over the body. It assumes that carried values keep their extents, except on the axes that it is told of.
class Padder final : public RaggedScope {
 public:
  Padder(LoopParts parts, const model::Site& loop, const model::Scope& scope, Writer& outer, Writer& inner)
      : RaggedScope(inner, scope), parts_(std::move(parts)), loop_(loop), outer_(outer) {}

  /// Nothing if it has found more axes that vary, which `axes` gains.
  std::optional<LoopParts> run(const KnownShapes& shapes, VaryingAxes& axes) {
    varying_ = {parts_.iteration, parts_.condition.before};
    const std::vector<Carried> carried = parts_.carried;
    for (const Carried& one : carried) {
      varying_.insert(one.before);
      begin_carried(one, axes[one.before]);
    }
    parts_.nodes.Clear();
    for (const size_t site : scope_.sites) {
      const onnx::NodeProto& node = *scope_.site(site).node;
      visit(scope_.site(site), model::is_data_dependent(node) || model::is_standard(node, "NonMaxSuppression"));
    }
    const VaryingAxes before = axes;
    for (const Carried& one : carried) {
      find_varying_axes(one, axes[one.before]);
    }
    if (axes != before) {
      return std::nullopt;
    }
    for (const Carried& one : carried) {
      end_carried(one);
    }
    for (LoopParts::Scanned& scanned : parts_.scanned) {  // ONNX demands that these keep their shapes.
      if (const auto found = ragged_.find(scanned.each); found != ragged_.end()) {
        scanned.each = (shapes.contains(scanned.each) ? evaluate(writer, found->second, shapes.at(scanned.each))
                                                      : dense(found->second))
                           .name;
      }
    }
    if (ragged_.contains(parts_.condition.after)) {
      throw Error("its condition must be a scalar; check the export");
    }
    return std::move(parts_);
  }

  /// Each capacity, and the carried value that finds it.
  const std::vector<Carried>& capacities() const { return capacities_; }

  /// The Loop's outputs that nodes after it now give.
  const std::vector<std::pair<Value, std::string>>& results() const { return results_; }

  Value capacity(const Extent& extent) override {
    if (extent.bound) {
      return extent.bound;
    }
    const auto [entry, is_new] = capacity_of_.try_emplace(extent.value.name);
    if (is_new) {
      entry->second = largest(outer_.integer(1), extent.value, writer.fresh_name("capacity"));
    }
    return entry->second;
  }

 private:
  /// The largest of `first` and of all that `each` will be, as the first pass gives it.
  Value largest(const Value& first, const Value& each, const std::string& name) {
    const Value before = writer.tensor(writer.fresh_name("largest"), Proto::INT64);
    capacities_.push_back(
        {first.name, before.name, maximum(before, each).name, name, model::tensor_type(Proto::INT64, {})});
    return writer.tensor(name, Proto::INT64);
  }

  /// A value that varies is carried as a buffer, beside its extents.
  void begin_carried(const Carried& carried, const Growths& axes) {
    const model::Type& first = loop_.scope->find(carried.first).type;
    if (axes.empty()) {
      return;
    }
    const Value buffer = writer.tensor(carried.before, first.element());
    std::vector<Extent> extents = whole(writer.tensor(carried.first, first.element()), first.extents()).extents;
    for (const auto& [axis, growth] : axes) {
      Extent& extent = extents.at(axis) = {writer.tensor(writer.fresh_name("extent"), Proto::INT64), true};
      extent.grown_from = extent.value.name;
      if (growth) {
        const Value trips = maximum(reshape(input_of(outer_, loop_, 0), std::vector<int64_t>()), outer_.integer(0));
        const Value last =
            length_of(value_of(outer_, loop_, carried.first), axis) + trips * static_cast<double>(*growth);
        extent.bound = writer.tensor(last.name, Proto::INT64);
      } else {
        capacity_of_[extent.value.name] = writer.tensor(writer.fresh_name("capacity"), Proto::INT64);
      }
    }
    ragged_.emplace(carried.before, view_of(buffer, extents));
  }

  /// An axis varies if the body gives back a varying extent, or a joined one.
  void find_varying_axes(const Carried& carried, Growths& axes) {
    const model::Type& first = loop_.scope->find(carried.first).type;
    const model::Type& after = scope_.find(carried.after).type;
    if (first.is_container() || (first.rank() && after.rank() && first.rank() != after.rank())) {
      throw Error("it carries {}, whose rank or length changes; use a tensor of one rank, or a constant trip count",
                  quote(carried.first));
    }
    const auto found = ragged_.find(carried.after);
    for (int axis = 0; axis < std::min(first.rank().value_or(0), after.rank().value_or(0)); ++axis) {
      const bool may_differ = model::int_attribute(*loop_.node, model::kReshapesAttribute, 0) != 0 &&
                              !model::are_equal(first.shape().dim(axis), after.shape().dim(axis));
      const Extent* extent = found != ragged_.end() ? &found->second.extents.at(axis) : nullptr;
      if (may_differ || (extent != nullptr && extent->varies)) {
        const auto before = ragged_.find(carried.before);
        const bool is_steady = extent != nullptr && before != ragged_.end() && target::has_trip_count(loop_) &&
                               extent->grown_from == before->second.extents.at(axis).value.name;
        axes[axis] = is_steady ? std::optional(extent->growth) : std::nullopt;
      }
    }
  }

  void end_carried(const Carried& carried) {
    const auto found = ragged_.find(carried.before);
    if (found == ragged_.end()) {
      return;
    }
    const Ragged after = tensor(carried.after);
    const Value first = value_of(outer_, loop_, carried.first);
    Value result = outer_.tensor(outer_.fresh_name("buffer"), first.element);
    Carried buffer{"", carried.before, "", result.name, carried.type};
    model::forget_extents(buffer.type);
    Values inside;
    Values outside;
    for (int64_t axis = 0; axis < std::ssize(after.extents); ++axis) {
      const Extent& own = found->second.extents.at(axis);
      const Value start = length_of(first, axis);
      if (own.varies && !own.bound) {
        largest(start, after.extents[axis].value, capacity(own).name);
      }
      inside.push_back(own.varies ? capacity(own) : own.value);
      outside.push_back(own.varies ? inside.back() : start);
      if (own.varies) {
        const Value last = outer_.tensor(outer_.fresh_name("extent"), Proto::INT64);
        parts_.carried.push_back({start.name, own.value.name, after.extents[axis].value.name, last.name,
                                  model::tensor_type(Proto::INT64, {})});
        const bool ends_full = own.bound && target::runs_to_its_count(loop_);
        result = ends_full ? result : slice(result, axis, outer_.integers({0}), unsqueeze(last, {0}));
      }
    }
    buffer.first = evaluate(outer_, whole(first, loop_.scope->find(carried.first).type.extents()), outside).name;
    buffer.after = evaluate(writer, after, inside).name;
    *std::ranges::find(parts_.carried, carried.before, &Carried::before) = buffer;
    results_.emplace_back(result, carried.last);
  }

  LoopParts parts_;
  const model::Site& loop_;
  Writer& outer_;
  std::map<std::string, Value> capacity_of_;  ///< By extent
  std::vector<Carried> capacities_;
  std::vector<std::pair<Value, std::string>> results_;
};

/// Writes the pass that finds the capacities. If the condition needs those, that pass runs to the trip count.
void measure_first(const LoopParts& parts, const std::vector<Carried>& capacities, const model::Site& loop,
                   Writer& outer) {
  std::set<std::string> names;
  std::ranges::transform(capacities, std::inserter(names, names.end()), &Carried::last);
  for (const bool keeps_condition : {true, false}) {
    LoopParts measuring = parts;
    for (Carried& carried : measuring.carried) {
      carried.last = outer.fresh_name("unused");
    }
    measuring.carried.insert(measuring.carried.end(), capacities.begin(), capacities.end());
    measuring.condition.after = keeps_condition ? parts.condition.after : parts.condition.before;
    const std::set<std::string> reads = measuring.reduce_to(names);
    const bool is_circular = std::ranges::any_of(names, [&](const std::string& name) { return reads.contains(name); });
    if (!is_circular && (keeps_condition || target::has_trip_count(loop)) &&
        !model::any_node(measuring.nodes, model::is_random)) {
      measuring.write(outer, true);
      return;
    }
  }
  throw Error(
      "nothing bounds the shapes in its body before it runs; give it a trip count, and its tensors shapes that do not "
      "depend on their values");
}

}  // namespace

void pad_to_fixed_shapes(LoopParts& parts, const model::Site& loop, const model::Scope& body, const KnownShapes& shapes,
                         Writer& outer, Writer& inner) {
  for (VaryingAxes axes;;) {
    Padder padder(parts, loop, body, outer, inner);
    std::optional<LoopParts> padded = padder.run(shapes, axes);
    if (!padded) {
      inner.take_nodes();
      continue;
    }
    if (padder.replaced().empty() && padder.results().empty()) {
      throw Error("its body has a sequence that plugsmith cannot follow; use a tensor, or a constant trip count");
    }
    for (const onnx::NodeProto& node : parts.nodes) {
      if (!padder.replaced().contains(node.output(0))) {
        *padded->nodes.Add() = node;
      }
    }
    padded->append(inner);
    if (!padder.capacities().empty()) {
      measure_first(*padded, padder.capacities(), loop, outer);
    }
    for (const auto& [value, name] : padder.results()) {
      outer.give(value, name);
    }
    parts = std::move(*padded);
    return;
  }
}

}  // namespace plugsmith::plan

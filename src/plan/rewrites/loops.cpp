// Rewrites a Loop until TensorRT can take it: with a trip count, and with tensors whose shapes never change.
#include "model/loops.h"

#include <numeric>

#include "model/definitions.h"
#include "plan/rewrites/padding.h"
#include "target/conditions.h"
#include "target/control_flow.h"

namespace plugsmith::plan {
namespace {

using Carried = LoopParts::Carried;

// The most nodes that unrolling may give: where there is another way, and where there is none.
constexpr int64_t kFewNodes = 2'000;
constexpr int64_t kManyNodes = 50'000;

bool has_container(const model::Site& site) {
  const auto is_one = [&](const std::string& name) { return site.scope->find(name).type.is_container(); };
  return std::ranges::any_of(site.node->input(), is_one) || std::ranges::any_of(site.node->output(), is_one);
}

/// Whether the node's outputs may have other shapes in each iteration.
bool changes_shape(const model::Site& site) {
  return target::has_varying_shape(site) || model::is_data_dependent(*site.node) ||
         model::is_standard(*site.node, "NonMaxSuppression");
}

/// One Loop. Each function either leaves it alone, or replaces it and gives true.
class LoopRewriter {
 public:
  LoopRewriter(Round& round, size_t index, LoopParts parts)
      : round_(round),
        index_(index),
        site_(round.site(index)),
        scope_(*round.graph.bodies(index)[0]),
        parts_(std::move(parts)),
        outer_(round.graph.writer(index)),
        inner_(round.graph.writer(index)) {}

  /// For a Loop whose carried values grow, or whose body has varying shapes or sequences.
  bool fix_shapes() {
    const bool has_varying_shapes = round_.holds_obstacle(index_, changes_shape);
    if (!target::has_trip_count(site_) && bound_by_counter()) {
      return true;
    }
    std::vector<Append> appends;
    for (const Carried& carried : parts_.carried) {
      if (std::optional<Append> append = find_append(carried); append && !(has_varying_shapes && append->axis < 0)) {
        appends.push_back(std::move(*append));
      }
    }
    const bool needs_padding = has_varying_shapes || appends.empty();
    if (needs_padding && unroll(kFewNodes)) {
      return true;
    }
    KnownShapes shapes;
    for (const Append& append : appends) {
      scan_instead(append, shapes);
    }
    if (needs_padding) {
      try {
        pad_to_fixed_shapes(parts_, site_, scope_, shapes, outer_, inner_);
      } catch (const Error& error) {
        round_.advise(index_, error.what());
        return LoopRewriter(round_, index_, LoopParts::of(round_.graph, index_).value()).unroll(kManyNodes);
      }
    }
    return finish(needs_padding ? "so that the loop's tensors keep their shapes"
                                : "to collect scan outputs, and join them afterwards");
  }

  /// For a Loop whose shapes are fixed.
  bool fix_counts() {
    if (target::lacks_length_of_scan_outputs(site_)) {
      return bound_by_counter() || count_first();
    }
    if (target::reads_absent_iteration(site_)) {
      Carried& counter = parts_.carry(outer_.integer(0), inner_, [](const Value& count) { return count + 1; });
      inner_.add(model::make_node("Identity", {counter.before}, {parts_.iteration}));
      parts_.iteration = inner_.fresh_name("iteration");
      return finish("to count its iterations itself");
    }
    if (target::reads_absent_condition(site_)) {
      parts_.condition.first = outer_.scalar(1, Proto::BOOL).name;
      return finish("to start with a true condition");
    }
    return target::pads_scan_outputs(site_) ? trim_scan_outputs() : unroll(kManyNodes);
  }

 private:
  /// A carried value that the body only joins a piece to the end of.
  struct Append {
    std::string before;
    std::string piece;
    int64_t axis;  ///< -1 for a sequence
  };

  static bool is_copy(const model::Site& site) {
    return model::is_standard(*site.node, "Cast Identity") &&
           site.input(0).type.element() == site.output(0).type.element();
  }

  /// The node of the body that computes the tensor, behind any copies.
  const model::Site* source_of(const std::string& name) const {
    const std::optional<size_t> producer = scope_.producer(original_of(name));
    return producer ? &scope_.site(*producer) : nullptr;
  }

  std::string original_of(std::string name) const {
    while (scope_.producer(name) && is_copy(scope_.site(*scope_.producer(name)))) {
      name = scope_.find(name).producer->input(0);
    }
    return name;
  }

  /// How often the tensor, or a copy of it, is read or given back.
  size_t uses_of(const std::string& name) const {
    size_t count = std::ranges::count(scope_.graph->output(), name, &onnx::ValueInfoProto::name);
    for (const size_t reader : scope_.readers(name)) {
      count += is_copy(scope_.site(reader)) ? uses_of(scope_.site(reader).node->output(0)) : 1;
    }
    return count;
  }

  std::optional<Append> find_append(const Carried& carried) const {
    const model::Site* join = source_of(carried.after);
    if (join == nullptr || !model::is_standard(*join->node, "Concat SequenceInsert") || join->node->input_size() != 2 ||
        original_of(join->node->input(0)) != carried.before || uses_of(carried.before) != 1 ||
        uses_of(join->node->output(0)) != 1 || !join->input(1).type.rank() || depends_on_growth(join->node->input(1))) {
      return std::nullopt;
    }
    if (join->node->op_type() == "SequenceInsert") {
      const onnx::NodeProto* start = site_.scope->find(carried.first).producer;
      const bool starts_empty = start != nullptr && model::is_standard(*start, "SequenceEmpty");
      return starts_empty ? std::optional<Append>({carried.before, join->node->input(1), -1}) : std::nullopt;
    }
    const int64_t given = model::int_attribute(*join->node, "axis", 0);
    const int64_t axis = given < 0 ? given + *join->input(1).type.rank() : given;
    const bool has_one_length =
        target::conditions::extent(*join, 1, axis) >= 0 || !round_.holds_obstacle(index_, changes_shape);
    return axis >= 0 && has_one_length ? std::optional<Append>({carried.before, join->node->input(1), axis})
                                       : std::nullopt;
  }

  /// Whether the tensor's shape is not fixed, while another carried value that it follows from may grow.
  bool depends_on_growth(const std::string& name) const {
    if (!scope_.find(name).type.has_dynamic_extent()) {
      return false;
    }
    LoopParts slice = parts_;
    slice.scanned = {{name, "wanted"}};
    slice.condition.after = slice.condition.before;
    slice.reduce_to({"wanted"});
    return std::ranges::any_of(slice.carried, [&](const Carried& other) {
      const model::Type type(&other.type);
      return !std::ranges::equal(type.shape().dim(), site_.scope->find(other.first).type.shape().dim(),
                                 model::are_equal);
    });
  }

  void scan_instead(const Append& append, KnownShapes& shapes) {
    const auto carried = std::ranges::find(parts_.carried, append.before, &Carried::before);
    const model::Type& type = scope_.find(append.piece).type;
    const Value all = outer_.tensor(outer_.fresh_name("pieces"), type.element());
    parts_.scanned.push_back({append.piece, all.name, type.proto()});
    if (append.axis < 0) {
      outer_.give(unary("SplitToSequence", all, {attribute("keepdims", 0)}), carried->last);
    } else {
      const Value first = value_of(outer_, site_, carried->first);
      std::vector<int64_t> order(*type.rank() + 1);
      std::iota(order.begin(), order.end(), 0);
      std::rotate(order.begin(), order.begin() + 1, order.begin() + append.axis + 1);
      Values shape;
      for (int axis = 0; axis < *type.rank(); ++axis) {
        shape.push_back(axis == append.axis ? extent_of(all, 0) * extent_of(all, axis + 1) : extent_of(first, axis));
        shapes[append.piece].push_back(axis == append.axis ? outer_.integer(type.extents()[axis])
                                                           : length_of(first, axis));
      }
      outer_.give(concat({first, reshape(transpose(all, order), concat(shape, 0))}, append.axis), carried->last);
    }
    parts_.carried.erase(carried);
  }

  bool unroll(int64_t most_nodes) {
    const std::optional<model::Array> count = site_.known(0);
    const auto size = static_cast<int64_t>(round_.graph.end_of(index_) - index_);
    if (!count || count->size() != 1 || !target::runs_to_its_count(site_) || count->integer(0) > most_nodes / size ||
        (count->integer(0) < 1 && !parts_.scanned.empty())) {
      return false;
    }
    onnx::GraphProto body = *model::subgraphs_of(round_.graph.node(index_))[0];
    share_weights(body);
    Values state = {{}, outer_.scalar(1, Proto::BOOL)};
    for (const Carried& carried : parts_.carried) {
      state.push_back(value_of(outer_, site_, carried.first));
    }
    std::vector<Values> rows(parts_.scanned.size());
    for (int64_t iteration = 0; iteration < count->integer(0); ++iteration) {
      state[0] = outer_.integer(iteration);
      const Values results = outer_.inline_graph(body, state);
      std::copy_n(results.begin() + 1, parts_.carried.size(), state.begin() + model::kFirstCarried);
      for (size_t output = 0; output < rows.size(); ++output) {
        rows[output].push_back(unsqueeze(results[1 + parts_.carried.size() + output], {0}));
      }
    }
    Values outputs(state.begin() + model::kFirstCarried, state.end());
    std::ranges::transform(rows, std::back_inserter(outputs), [](const Values& own) { return concat(own, 0); });
    return replace(outputs, "to one copy of the loop's body for each iteration");
  }

  /// Moves the body's constants out, so that its copies do not each have them.
  void share_weights(onnx::GraphProto& body) {
    body.clear_initializer();
    body.clear_value_info();
    body.clear_node();
    for (const onnx::NodeProto& node : parts_.nodes) {
      if (model::is_standard(node, "Constant")) {
        outer_.add(node);
      } else {
        *body.add_node() = node;
      }
    }
  }

  /// A scalar of the body that no iteration changes, as the graph around it has it.
  Value invariant(const std::string& given) {
    const std::string name = original_of(given);
    if (const std::optional<model::Array> known = scope_.find(name).known_values()) {
      return outer_.constant(*known);
    }
    const auto carried = std::ranges::find(parts_.carried, name, &Carried::before);
    if (carried != parts_.carried.end() && original_of(carried->after) == name) {
      return value_of(outer_, site_, carried->first);
    }
    return scope_.tensors.contains(name) ? Value() : value_of(outer_, site_, name);
  }

  /// The first value of the counter that the tensor is the next value of.
  Value start_of_counter(const std::string& name) {
    const model::Site* sum = source_of(name);
    if (sum == nullptr || !model::is_standard(*sum->node, "Add") ||
        !target::conditions::is_integer(sum->output(0).type.element())) {
      return {};
    }
    for (int step = 0; step < 2; ++step) {
      const std::optional<model::Array> one = sum->known(step);
      const std::string counter = original_of(sum->node->input(1 - step));
      const auto carried = std::ranges::find(parts_.carried, counter, &Carried::before);
      if (!one || one->size() != 1 || one->integer(0) != 1) {
        continue;
      }
      if (carried != parts_.carried.end() && source_of(carried->after) == sum) {
        return value_of(outer_, site_, carried->first);
      }
      if (counter == parts_.iteration) {
        return outer_.integer(0);
      }
    }
    return {};
  }

  /// The most iterations for which a condition can hold, if it demands that a counter is below a limit.
  Value bound_of(const std::string& condition) {
    const model::Site* test = source_of(condition);
    if (test != nullptr && model::is_standard(*test->node, "And")) {
      const Value first = bound_of(test->node->input(0));
      const Value second = bound_of(test->node->input(1));
      if (first && second) {
        return minimum(first, second);
      }
      return first ? first : second;
    }
    if (test == nullptr || !model::is_standard(*test->node, "Greater Less")) {
      return {};
    }
    const int counter = test->node->op_type() == "Less" ? 0 : 1;
    const Value start = start_of_counter(test->node->input(counter));
    const Value limit = start ? invariant(test->node->input(1 - counter)) : Value();
    if (!limit) {
      return {};
    }
    const Value steps = reshape(cast(limit, Proto::INT64) - cast(start, Proto::INT64), std::vector<int64_t>());
    return maximum(steps, outer_.integer(1));  // The body runs once before it is asked.
  }

  bool bound_by_counter() {
    const Value bound = parts_.condition.first.empty() ? Value() : bound_of(parts_.condition.after);
    if (!bound) {
      return false;
    }
    const Value starts = reshape(value_of(outer_, site_, parts_.condition.first), std::vector<int64_t>());
    const bool is_exact = model::is_standard(*source_of(parts_.condition.after)->node, "Greater Less");
    set_trip_count(bound * cast(starts, Proto::INT64), is_exact);
    return finish("with the trip count that its condition implies");
  }

  void set_trip_count(const Value& count, bool is_exact) {
    parts_.trip_count = count.name;
    if (is_exact) {
      parts_.condition.first = outer_.scalar(1, Proto::BOOL).name;
      parts_.condition.after = parts_.condition.before;
    }
  }

  /// A copy of the Loop, with only what its condition needs, counts the iterations.
  bool count_first() {
    if (parts_.condition.first.empty() || model::any_node(parts_.nodes, model::is_random)) {
      return false;
    }
    LoopParts counting = parts_;
    Writer body = round_.graph.writer(index_);
    const std::string count = counting.carry(outer_.integer(0), body, [](const Value& own) { return own + 1; }).last;
    counting.append(body);
    counting.reduce_to({count});
    for (Carried& carried : counting.carried) {
      carried.last = carried.last == count ? count : outer_.fresh_name("unused");
    }
    counting.write(outer_, true);
    set_trip_count(outer_.tensor(count, Proto::INT64), true);
    return finish("to run twice: first only to count its iterations");
  }

  bool trim_scan_outputs() {
    const std::string count = parts_.carry(outer_.integer(0), inner_, [](const Value& own) { return own + 1; }).last;
    for (LoopParts::Scanned& scanned : parts_.scanned) {
      const Value padded = outer_.tensor(outer_.fresh_name("padded"), model::Type(&scanned.type).element());
      outer_.give(slice(padded, 0, outer_.integers({0}), unsqueeze(outer_.tensor(count, Proto::INT64), {0})),
                  std::exchange(scanned.all, padded.name));
    }
    model::add_metadata(parts_.node, target::kTrimmedKey, count);
    return finish("to cut its scan outputs to the iterations that ran");
  }

  bool finish(const std::string& how) {
    parts_.append(inner_);
    std::set<std::string> outputs;
    std::ranges::transform(parts_.carried, std::inserter(outputs, outputs.end()), &Carried::last);
    std::ranges::transform(parts_.scanned, std::inserter(outputs, outputs.end()), &LoopParts::Scanned::all);
    parts_.reduce_to(outputs);
    parts_.write(outer_, false);
    return replace({}, how);
  }

  bool replace(const Values& outputs, const std::string& how) {
    round_.replace(index_, outer_, outputs, how);
    for (const size_t inner : scope_.sites) {
      if (changes_shape(round_.site(inner)) || has_container(round_.site(inner))) {
        round_.cure(inner, how);
      }
    }
    return true;
  }

  Round& round_;
  size_t index_;
  const model::Site& site_;
  const model::Scope& scope_;  ///< The body's
  LoopParts parts_;
  Writer outer_;  ///< For the nodes around the Loop
  Writer inner_;  ///< For those that its body gains
};

/// TensorRT's Scan needs a state, so this one carries a count.
void add_state(Round& round, size_t index) {
  model::Graph& graph = round.graph;
  onnx::NodeProto& node = graph.edit(index);
  onnx::GraphProto& body = *model::subgraphs_of(node).front();
  const auto prepend = [](auto& list, auto item) {
    *list.Add() = std::move(item);
    std::rotate(list.pointer_begin(), list.pointer_end() - 1, list.pointer_end());
  };
  Writer writer = graph.writer(index);
  const Value before = writer.tensor(writer.fresh_name("count"), Proto::INT64);
  for (const auto& [values, name] :
       {std::pair(body.mutable_input(), before.name), std::pair(body.mutable_output(), (before + 1).name)}) {
    onnx::ValueInfoProto value;
    value.set_name(name);
    *value.mutable_type() = model::tensor_type(Proto::INT64, {1});
    prepend(*values, value);
  }
  body.mutable_node()->MergeFrom(writer.take_nodes());
  if (node.name().empty()) {
    node.set_name(graph.node_names.fresh(model::label_of(node)));
  }
  prepend(*node.mutable_input(), graph.add_constant(index, model::integer_array({1}, {0})));
  prepend(*node.mutable_output(), writer.fresh_name("count"));
  round.cure(index, "to carry a count as its state");
}

bool rewrite_loop(Round& round, size_t index) {
  const model::Site& site = round.site(index);
  const auto is_own = [&](const model::Site& inner) {
    return inner.scope->owner == index && (changes_shape(inner) || has_container(inner));
  };
  const bool lacks_fixed_shapes = model::int_attribute(*site.node, model::kReshapesAttribute, 0) != 0 ||
                                  has_container(site) || round.holds_obstacle(index, is_own);
  if (!lacks_fixed_shapes && round.obstacle(index) == nullptr) {
    return false;
  }
  std::optional<LoopParts> parts = LoopParts::of(round.graph, index);
  if (!parts) {
    return false;
  }
  LoopRewriter rewriter(round, index, std::move(*parts));
  return lacks_fixed_shapes ? rewriter.fix_shapes() : rewriter.fix_counts();
}

}  // namespace

void rewrite_loops(Round& round) {
  for (size_t index = 0; index < round.graph.size(); ++index) {
    const onnx::NodeProto& node = *round.site(index).node;
    if (model::is_standard(node, "Scan") && round.obstacle(index) != nullptr && !model::subgraphs_of(node).empty() &&
        node.input_size() == model::int_attribute(node, "num_scan_inputs", 0)) {
      add_state(round, index);
    } else if (model::is_standard(node, "Loop") && round.can_write() && rewrite_loop(round, index)) {
      index = round.graph.end_of(index) - 1;
    }
  }
}

}  // namespace plugsmith::plan

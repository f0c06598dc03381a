// Tracing unrolls a recurrence into a few nodes for each step, whose results a Concat joins. With --optimize, all steps
// but the first become a Loop again, if the compiler can make one kernel of that.
#include "compiler/compile.h"
#include "model/definitions.h"
#include "plan/rewrites/loop_parts.h"

namespace plugsmith::plan {
namespace {

constexpr int kFewestSteps = 8;

using Step = std::vector<size_t>;

/// Where a node of each step gets an input from.
struct Operand {
  enum class Kind {
    kShared,    ///< One tensor for all steps, or equal constants
    kOwn,       ///< An output of a node of the same step
    kPrevious,  ///< One of the step before
    kCounter,   ///< An integer constant that grows evenly
  };

  Kind kind;
  size_t node = 0;  ///< The position in its step
  int output = 0;
  int64_t stride = 0;

  bool operator==(const Operand&) const = default;
};

class Unrolled {
 public:
  Unrolled(Round& round, size_t concat)
      : round_(round), site_(round.site(concat)), scope_(*site_.scope), concat_(concat) {}

  /// Edits the graph if the steps are alike.
  void roll() {
    if (!find_steps() || !find_operands() || !is_closed()) {
      return;
    }
    Writer outer = round_.graph.writer(concat_);
    const Value stacked = write_loop(outer);
    const model::Nodes loop = outer.take_nodes();
    if (!fits_registers(loop)) {
      return;
    }
    for (const onnx::NodeProto& node : loop) {
      outer.add(node);
    }
    const int rank = site_.output(0).type.rank().value();
    const int64_t axis = (model::int_attribute(*site_.node, "axis", 0) + rank) % rank;
    std::vector<int64_t> order;
    for (int64_t own = 0; own < rank; ++own) {
      order.push_back(own == axis ? 0 : own + (own < axis ? 1 : 0));
    }
    const Value joined = concat({input_of(outer, site_, 0), transpose(squeeze(stacked, {axis + 1}), order)}, axis);
    round_.replace(concat_, outer, {joined}, "");
    for (const Step& step : std::span(steps_).subspan(1)) {
      std::ranges::for_each(step, [&](size_t site) { round_.graph.remove(site); });
    }
  }

 private:
  const onnx::NodeProto& node(size_t step, size_t position) const { return *scope_.site(steps_[step][position]).node; }

  /// A step has the nodes that its result needs, and no earlier one's does.
  bool find_steps() {
    for (const std::string& result : site_.node->input()) {
      Step& step = steps_.emplace_back();
      for (std::vector<std::string> pending = {result}; !pending.empty();) {
        const std::optional<size_t> producer =
            scope_.find(pending.back()).is_constant ? std::nullopt : scope_.producer(pending.back());
        pending.pop_back();
        if (producer && step_of_.try_emplace(*producer, steps_.size() - 1).second) {
          step.push_back(*producer);
          std::ranges::copy(model::reads_of(*scope_.site(*producer).node), std::back_inserter(pending));
        }
      }
      std::ranges::sort(step);
      if (step.empty() || scope_.producer(result) != step.back() ||
          !model::is_standard(*scope_.site(step.back()).node, "Unsqueeze") ||
          (steps_.size() > 2 && step.size() != steps_[1].size())) {
        return false;
      }
    }
    const model::Extents first = site_.input(1).type.extents();
    const int64_t axis = model::int_attribute(*site_.node, "axis", 0);
    const auto rank = std::ssize(first);
    return site_.output(0).type.rank() == rank && axis >= -rank && axis < rank && first[(axis + rank) % rank] == 1;
  }

  /// For a step after the second, from what the second and the one before have there.
  std::optional<Operand> operand_of(size_t step, size_t position, int input) const {
    const std::string& name = node(step, position).input(input);
    const std::string& before = node(step - 1, position).input(input);
    if (name == before) {
      const std::optional<size_t> producer = scope_.producer(name);
      const bool is_outside = !producer || !step_of_.contains(*producer) || step_of_.at(*producer) == 0;
      return is_outside ? std::optional(Operand{Operand::Kind::kShared}) : std::nullopt;
    }
    const std::optional<model::Array> values = scope_.find(name).small_values();
    const std::optional<model::Array> earlier = scope_.find(before).small_values();
    if (values && earlier && values->element == earlier->element && values->extents == earlier->extents) {
      if (values->bytes == earlier->bytes) {
        return Operand{Operand::Kind::kShared};
      }
      const bool is_counter = values->element == Proto::INT64 && values->rank() == 0 &&
                              !model::is_shape_operand(node(step, position), input);
      return is_counter
                 ? std::optional(Operand{Operand::Kind::kCounter, 0, 0, values->integer(0) - earlier->integer(0)})
                 : std::nullopt;
    }
    const std::optional<Operand> own = made_in(step, name, Operand::Kind::kOwn);
    if (own) {
      return own == made_in(step - 1, before, Operand::Kind::kOwn) ? own : std::nullopt;
    }
    const bool starts_outside = step > 2 || !made_in(1, before, Operand::Kind::kOwn);
    return starts_outside ? made_in(step - 1, name, Operand::Kind::kPrevious) : std::nullopt;
  }

  std::optional<Operand> made_in(size_t step, const std::string& name, Operand::Kind kind) const {
    const auto found = std::ranges::find(steps_[step], scope_.producer(name));
    if (found == steps_[step].end()) {
      return std::nullopt;
    }
    const auto& outputs = scope_.site(*found).node->output();
    return Operand{kind, static_cast<size_t>(found - steps_[step].begin()),
                   static_cast<int>(std::ranges::find(outputs, name) - outputs.begin())};
  }

  static bool are_alike(onnx::NodeProto a, onnx::NodeProto b) {
    for (onnx::NodeProto* own : {&a, &b}) {
      own->clear_name();
      own->clear_doc_string();
      own->clear_metadata_props();
      std::ranges::for_each(*own->mutable_input(), &std::string::clear);
      std::ranges::for_each(*own->mutable_output(), &std::string::clear);
    }
    return model::subgraphs_of(a).empty() && !model::is_random(a) && a.SerializeAsString() == b.SerializeAsString();
  }

  bool find_operands() {
    for (size_t step = 2; step < steps_.size(); ++step) {
      for (size_t position = 0; position < steps_[step].size(); ++position) {
        if (!are_alike(node(step, position), node(1, position))) {
          return false;
        }
        for (int input = 0; input < node(step, position).input_size(); ++input) {
          const std::optional<Operand> operand = operand_of(step, position, input);
          if (!operand || operands_.try_emplace({position, input}, *operand).first->second != *operand) {
            return false;
          }
        }
      }
    }
    return true;
  }

  bool is_state(size_t position, int output) const {
    return std::ranges::any_of(operands_, [&](const auto& entry) {
      return entry.second == Operand{Operand::Kind::kPrevious, position, output};
    });
  }

  /// Whether the rest of the graph reads nothing of the steps but the last state.
  bool is_closed() const {
    const auto is_inside = [&](size_t reader) {
      return reader == concat_ || (step_of_.contains(reader) && step_of_.at(reader) > 0);
    };
    for (size_t step = 1; step < steps_.size(); ++step) {
      for (size_t position = 0; position < steps_[step].size(); ++position) {
        for (int output = 0; output < node(step, position).output_size(); ++output) {
          const std::string& name = node(step, position).output(output);
          const bool is_last_state = step + 1 == steps_.size() && is_state(position, output);
          if (!is_last_state && (scope_.is_output(name) || !std::ranges::all_of(scope_.readers(name), is_inside))) {
            return false;
          }
        }
      }
    }
    return true;
  }

  onnx::TypeProto type_of(const std::string& name) const {
    return model::without_invented_symbols(scope_.find(name).type.proto());
  }

  /// The second step's nodes are the body. Gives the stacked results.
  Value write_loop(Writer& outer) const {
    Writer inner = round_.graph.writer(concat_);
    const Value iteration = inner.tensor(inner.fresh_name("step"), Proto::INT64);
    const std::string condition = inner.fresh_name("condition");
    LoopParts parts{{},
                    outer.integer(std::ssize(steps_) - 1).name,
                    iteration.name,
                    {outer.scalar(1, Proto::BOOL).name, condition, condition, "", model::tensor_type(Proto::BOOL, {})}};
    parts.node.set_name(round_.graph.node_names.fresh(model::label_of(*site_.node) + "_rolled"));
    std::map<std::pair<size_t, int>, std::string> names;  // Of the body's tensors
    const auto name_of = [&](size_t position, int output) {
      const auto [entry, is_new] = names.try_emplace({position, output});
      return entry->second = is_new ? inner.fresh_name(node(1, position).op_type()) : entry->second;
    };
    for (size_t position = 0; position < steps_[1].size(); ++position) {
      onnx::NodeProto own = node(1, position);
      own.clear_name();
      for (int input = 0; input < own.input_size(); ++input) {
        const Operand& operand = operands_.at({position, input});
        const std::optional<model::Array> values = scope_.find(own.input(input)).small_values();
        if (operand.kind == Operand::Kind::kOwn) {
          own.set_input(input, name_of(operand.node, operand.output));
        } else if (operand.kind == Operand::Kind::kPrevious) {
          const std::string& last = node(steps_.size() - 1, operand.node).output(operand.output);
          own.set_input(input, carry(parts,
                                     {own.input(input), inner.fresh_name("state"),
                                      name_of(operand.node, operand.output), last, type_of(last)},
                                     outer));
        } else if (operand.kind == Operand::Kind::kCounter) {
          own.set_input(input, (iteration * static_cast<double>(operand.stride) + values.value().get(0)).name);
        } else if (values) {
          own.set_input(input, inner.constant(*values).name);
        }
      }
      for (int output = 0; output < own.output_size(); ++output) {
        own.set_output(output, own.output(output).empty() ? "" : name_of(position, output));
      }
      inner.add(std::move(own));
    }
    parts.append(inner);
    const Value stacked = outer.tensor(outer.fresh_name("stacked"), site_.output(0).type.element());
    parts.scanned.push_back({name_of(steps_[1].size() - 1, 0), stacked.name, type_of(site_.node->input(1))});
    parts.write(outer, false);
    return stacked;
  }

  /// Gives the body's input for the state. Readers of one tensor share it, if they also start from one.
  static std::string carry(LoopParts& parts, LoopParts::Carried carried, Writer& outer) {
    for (const LoopParts::Carried& other : parts.carried) {
      if (other.after == carried.after && other.first == carried.first) {
        return other.before;
      }
      carried.last = other.last == carried.last ? outer.fresh_name("unused") : carried.last;
    }
    return parts.carried.emplace_back(std::move(carried)).before;
  }

  bool fits_registers(const model::Nodes& nodes) const {
    compiler::Region region{nodes, *scope_.opsets};
    std::set<std::string> known = {""};
    for (const onnx::NodeProto& own : nodes) {
      for (const std::string& name : model::reads_of(own)) {
        if (known.insert(name).second) {
          region.add_input(name, scope_.find(name).type.proto());
        }
      }
      known.insert(own.output().begin(), own.output().end());
    }
    region.add_output(*nodes.rbegin()->output().rbegin());
    return compiler::loops_in_registers(region);
  }

  Round& round_;
  const model::Site& site_;
  const model::Scope& scope_;
  size_t concat_;
  std::vector<Step> steps_;
  std::map<size_t, size_t> step_of_;
  std::map<std::pair<size_t, int>, Operand> operands_;  ///< By a node's position in its step, and its input
};

}  // namespace

void roll_recurrences(Round& round) {
  for (const size_t index : round.graph.scopes().front().sites) {
    const onnx::NodeProto& node = *round.site(index).node;
    if (model::is_standard(node, "Concat") && node.input_size() >= kFewestSteps && round.can_write() &&
        round.planning.options.optimizes(node) && !round.planning.options.portable && !round.has_changed()) {
      Unrolled(round, index).roll();
    }
  }
}

}  // namespace plugsmith::plan

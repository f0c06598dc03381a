// Tracing unrolls a recurrence into a few nodes for each step, whose results a Concat joins. With --optimize, all steps
// but the first become a Loop again, if the compiler can make one kernel of that.
#include <span>

#include "compiler/compile.h"
#include "model/definitions.h"
#include "plan/rewrites/loop_parts.h"
#include "plan/steps.h"

namespace plugsmith::plan {
namespace {

using Operand = Steps::Operand;

class Unrolled {
 public:
  Unrolled(Round& round, size_t concat, Steps steps)
      : round_(round), site_(round.site(concat)), scope_(*site_.scope), concat_(concat), steps_(std::move(steps)) {}

  void roll() {
    if (!is_stack() || !is_closed()) {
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
    for (const auto& step : std::span(steps_.sites).subspan(1)) {
      std::ranges::for_each(step, [&](size_t site) { round_.graph.remove(site); });
    }
  }

 private:
  const onnx::NodeProto& node(size_t step, size_t position) const { return steps_.node(step, position); }

  /// Whether each step ends by giving its result the axis along which they are joined.
  bool is_stack() const {
    const model::Extents first = site_.input(1).type.extents();
    const int64_t axis = model::int_attribute(*site_.node, "axis", 0);
    const auto rank = std::ssize(first);
    const auto is_unsqueeze = [&](const auto& step) {
      return model::is_standard(*scope_.site(step.back()).node, "Unsqueeze");
    };
    return std::ranges::all_of(steps_.sites, is_unsqueeze) && site_.output(0).type.rank() == rank && axis >= -rank &&
           axis < rank && first[(axis + rank) % rank] == 1;
  }

  bool is_state(size_t position, int output) const {
    return std::ranges::any_of(steps_.operands, [&](const auto& entry) {
      return entry.second == Operand{Operand::Kind::kPrevious, position, output};
    });
  }

  /// Whether the rest of the graph reads nothing of the steps but the last state.
  bool is_closed() const {
    const auto is_inside = [&](size_t reader) {
      return reader == concat_ || (steps_.step_of.contains(reader) && steps_.step_of.at(reader) > 0);
    };
    for (size_t step = 1; step < steps_.sites.size(); ++step) {
      for (size_t position = 0; position < steps_.sites[step].size(); ++position) {
        for (int output = 0; output < node(step, position).output_size(); ++output) {
          const std::string& name = node(step, position).output(output);
          const bool is_last_state = step + 1 == steps_.sites.size() && is_state(position, output);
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
                    outer.integer(std::ssize(steps_.sites) - 1).name,
                    iteration.name,
                    {outer.scalar(1, Proto::BOOL).name, condition, condition, "", model::tensor_type(Proto::BOOL, {})}};
    parts.node.set_name(round_.graph.node_names.fresh(model::label_of(*site_.node) + "_rolled"));
    std::map<std::pair<size_t, int>, std::string> names;  // Of the body's tensors
    const auto name_of = [&](size_t position, int output) {
      const auto [entry, is_new] = names.try_emplace({position, output});
      return entry->second = is_new ? inner.fresh_name(node(1, position).op_type()) : entry->second;
    };
    for (size_t position = 0; position < steps_.sites[1].size(); ++position) {
      onnx::NodeProto own = node(1, position);
      own.clear_name();
      for (int input = 0; input < own.input_size(); ++input) {
        const Operand& operand = steps_.operands.at({position, input});
        const std::optional<model::Array> values = scope_.find(own.input(input)).small_values();
        if (operand.kind == Operand::Kind::kOwn) {
          own.set_input(input, name_of(operand.node, operand.output));
        } else if (operand.kind == Operand::Kind::kPrevious) {
          const std::string& last = node(steps_.sites.size() - 1, operand.node).output(operand.output);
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
    parts.scanned.push_back({name_of(steps_.sites[1].size() - 1, 0), stacked.name, type_of(site_.node->input(1))});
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
  Steps steps_;
};

}  // namespace

void roll_recurrences(Round& round) {
  for (const size_t index : round.graph.scopes().front().sites) {
    const onnx::NodeProto& node = *round.site(index).node;
    if (model::is_standard(node, "Concat") && node.input_size() >= Steps::kFewest && round.can_write() &&
        round.planning.options.optimizes(node) && !round.planning.options.portable && !round.has_changed()) {
      if (auto steps = find_steps(*round.site(index).scope, {node.input().begin(), node.input().end()})) {
        Unrolled(round, index, std::move(*steps)).roll();
      }
    }
  }
}

}  // namespace plugsmith::plan

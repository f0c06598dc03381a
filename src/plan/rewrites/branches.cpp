// Takes nodes out of If and Loop.
#include "model/definitions.h"
#include "model/loops.h"
#include "plan/rewrites/round.h"
#include "target/control_flow.h"

namespace plugsmith::plan {
namespace {

/// Copies a branch's weights and nodes into the If's own scope, under their own names. A loop that has a condition and
/// no scan outputs, or no end, starts only if `is_taken`.
void copy_out(Round& round, size_t index, const model::Scope& branch, const onnx::GraphProto& whole,
              const Value& is_taken = {}) {
  for (const onnx::TensorProto& weight : whole.initializer()) {
    round.graph.add(index, model::make_constant(weight.name(), weight));
    round.graph.may_drop(weight.name());
  }
  for (const size_t inner : branch.sites) {
    onnx::NodeProto node = round.graph.node(inner);
    const bool can_be_skipped =
        model::is_standard(node, "Loop") && model::has_input(node, 1) &&
        (node.output_size() + model::kFirstCarried == node.input_size() || !target::has_trip_count(round.site(inner)));
    if (is_taken && can_be_skipped) {
      node.set_input(1, both(is_taken.writer->tensor(node.input(1), Proto::BOOL), is_taken).name);
    }
    round.graph.add(index, std::move(node), {inner});
  }
}

/// Whether the branch has a loop that only its If keeps from running for ever.
bool may_never_end(const model::Scope& branch) {
  const auto is_endless = [](const onnx::NodeProto& node) {
    return node.op_type() == "Loop" && !model::has_input(node, 0);
  };
  return std::ranges::any_of(branch.graph->node(), [&](const onnx::NodeProto& node) {
    return is_endless(node) ? !model::has_input(node, 1)
                            : node.op_type() == "If" &&
                                  std::ranges::any_of(model::subgraphs_of(node), [&](const onnx::GraphProto* inner) {
                                    return model::any_node(inner->node(), is_endless);
                                  });
  });
}

/// The position of a branch among the node's subgraphs.
std::optional<size_t> position_of(const onnx::NodeProto& choice, const std::string& branch) {
  const onnx::AttributeProto* found = model::find_attribute(choice, branch);
  const std::vector<const onnx::GraphProto*> branches = model::subgraphs_of(choice);
  if (found == nullptr || branches.size() != 2 || found->g().output_size() != choice.output_size()) {
    return std::nullopt;
  }
  return branches[0] == &found->g() ? 0 : 1;
}

bool must_leave_branch(const model::Site& site) {
  return model::is_data_dependent(*site.node) || model::is_standard(*site.node, "NonMaxSuppression") ||
         target::has_varying_shape(site) || target::captures_in_branch(site) || target::broadcasts_in_branch(site);
}

/// Computes both branches, and picks each output. TensorRT works out the shapes of both in any case, and none of its
/// layers fails on values.
bool compute_both_branches(Round& round, size_t index) {
  const model::Site& site = round.site(index);
  const std::array positions = {position_of(*site.node, "else_branch"), position_of(*site.node, "then_branch")};
  const std::vector<const model::Scope*> branches = round.graph.bodies(index);
  if (!positions[0] || !positions[1] || target::branches_differ_in_rank(site) || may_never_end(*branches[0]) ||
      may_never_end(*branches[1])) {
    return false;
  }
  Writer writer = round.graph.writer(index);
  const Value position = cast(reshape(input_of(writer, site, 0), std::vector<int64_t>()), Proto::INT64);
  Values outputs;
  for (int output = 0; output < site.node->output_size(); ++output) {
    Values tensors;
    std::vector<model::Type> types;
    for (const std::optional<size_t> branch : positions) {
      const onnx::ValueInfoProto& result = branches[*branch]->graph->output(output);
      tensors.push_back(writer.tensor(result.name(), types.emplace_back(&result.type()).element()));
    }
    if (!types[0].rank() || !types[1].rank()) {
      return false;
    }
    outputs.push_back(choose(tensors, types, position));
  }
  for (size_t branch = 0; branch < branches.size(); ++branch) {
    const Value is_taken = equal(position, position.like(branch == positions[1] ? 1 : 0));
    copy_out(round, index, *branches[branch], *model::subgraphs_of(round.graph.node(index))[branch], is_taken);
  }
  round.replace(index, writer, outputs, "to compute both branches, and pick the results");
  return true;
}

/// Adds the node, and the body's nodes that it needs, unless one of them could fail when the body is not run.
bool collect_hoistable(const model::Scope& scope, size_t index, std::set<size_t>& nodes) {
  const model::Site& site = scope.site(index);
  nodes.insert(index);
  return std::ranges::all_of(site.node->input(), [&](const std::string& name) {
    const auto producer = scope.producer(name);
    if (!producer) {
      return !site.scope->tensors.contains(name) || site.scope->outer->find(name).type.element() != Proto::UNDEFINED;
    }
    const model::Site& before = scope.site(*producer);
    const auto shaped =
        std::ranges::count_if(before.input_types(), [](const model::Type& type) { return type.rank() != 0; });
    return model::is_standard(*before.node,
                              "Abs Cast Constant Equal Greater GreaterOrEqual Identity Less LessOrEqual Not") &&
           shaped <= 1 && collect_hoistable(scope, *producer, nodes);
  });
}

/// Moves a node with a data-dependent size into the graph around its own.
void hoist(Round& round, size_t index) {
  model::Graph& graph = round.graph;
  const model::Site& site = round.site(index);
  std::set<size_t> sites;
  if (!collect_hoistable(*site.scope, index, sites)) {
    return;
  }
  model::Nodes nodes;
  for (const size_t own : sites) {
    *nodes.Add() = graph.edit(own);
  }
  std::map<std::string, std::string> names;
  graph.add_renamed(index, nodes, names, site.scope->owner);
  graph.edit_scope(site.scope->owner).mutable_node()->rbegin()->set_name(model::label_of(*site.node));
  for (const std::string& output : site.node->output()) {
    if (!output.empty()) {
      graph.add(index, model::make_node("Identity", {names[output]}, {output}));
      graph.may_drop(output);
    }
  }
  graph.remove(index);
  round.cure(index, "to stand outside the body");
}

/// The nodes of a loop's body that give the same in each iteration, and that cannot fail on values.
std::set<size_t> invariants_of(const model::Scope& body) {
  constexpr std::string_view kHarmless =
      "Abs Add Cast Constant Identity Max Min Mul Neg Pow ReduceMax ReduceMin Shape Sub";
  std::set<size_t> invariants;
  const auto is_invariant = [&](const std::string& name) {
    return body.producer(name) ? invariants.contains(*body.producer(name))
                               : !body.tensors.contains(name) || body.find(name).is_constant;
  };
  for (const size_t inner : body.sites) {
    const onnx::NodeProto& node = *body.site(inner).node;
    if (model::is_standard(node, kHarmless) && std::ranges::all_of(node.input(), is_invariant) &&
        !body.is_output(node.output(0))) {
      invariants.insert(inner);
    }
  }
  return invariants;
}

void move_before_loop(Round& round, size_t index) {
  const model::Scope& body = *round.site(index).scope;
  onnx::NodeProto node = round.graph.node(index);
  for (std::string& input : *node.mutable_input()) {
    if (body.tensors.contains(input) && !body.producer(input)) {  // One of the body's initializers
      const std::string copy = round.graph.tensor_names.fresh(input);
      round.graph.add(body.owner, model::make_constant(copy, round.graph.constant(index, input).value()), {index});
      input = copy;
    }
  }
  round.graph.add(body.owner, std::move(node), {index});
  round.graph.remove(index);
}

}  // namespace

void inline_known_branches(Round& round) {
  for (size_t index = 0; index < round.graph.size(); ++index) {
    const model::Site& site = round.site(index);
    if (!model::is_standard(*site.node, "If") ||
        (round.obstacle(index) == nullptr && !round.holds_obstacle(index, [](const model::Site&) { return true; }))) {
      continue;
    }
    const std::optional<model::Array>& condition = round.constants.of_input(index, 0);
    const std::optional<size_t> taken =
        condition && condition->size() == 1
            ? position_of(*site.node, condition->get(0) != 0 ? "then_branch" : "else_branch")
            : std::nullopt;
    if (!taken) {
      continue;
    }
    const model::Scope& branch = *round.graph.bodies(index)[*taken];
    copy_out(round, index, branch, *model::subgraphs_of(round.graph.node(index))[*taken]);
    Writer writer = round.graph.writer(index);
    Values outputs;
    for (const onnx::ValueInfoProto& output : branch.graph->output()) {
      outputs.push_back(writer.tensor(output.name(), Proto::UNDEFINED));
    }
    round.replace(index, writer, outputs, "to the branch that its condition always takes");
    const model::Scope* other = round.graph.bodies(index)[1 - *taken];
    for (const size_t end = round.graph.end_of(index); index + 1 < end;) {
      const bool is_dropped = round.site(++index).scope == other;
      round.cure(index, is_dropped ? "away, with the branch that is never taken"
                                   : "to stand outside the If, whose condition is constant");
    }
  }
}

void hoist_invariants(Round& round) {
  for (size_t index = 0; index < round.graph.size(); ++index) {
    if (!model::is_standard(*round.site(index).node, "Loop") || round.obstacle(index) == nullptr ||
        round.graph.bodies(index).size() != 1) {
      continue;
    }
    const std::set<size_t> invariants = invariants_of(*round.graph.bodies(index)[0]);
    if (std::ranges::all_of(invariants, [&](size_t inner) { return round.site(inner).output(0).is_static; })) {
      continue;
    }
    for (const size_t inner : invariants) {
      move_before_loop(round, inner);
    }
    round.cure(index, "");
    index = round.graph.end_of(index) - 1;
  }
}

void lift_out_of_subgraphs(Round& round) {
  for (size_t index = 0; index < round.graph.size(); ++index) {
    const model::Site& site = round.site(index);
    if (site.in_subgraph() && model::is_data_dependent(*site.node) && round.obstacle(index) != nullptr) {
      hoist(round, index);
    }
  }
  if (round.has_changed() || !round.can_write()) {
    return;
  }
  for (size_t index = 0; index < round.graph.size(); ++index) {
    const model::Site& site = round.site(index);
    if (!model::is_standard(*site.node, "If")) {
      continue;
    }
    const auto is_own_fault = [&](const model::Site& inner) {
      return inner.scope->owner == index && must_leave_branch(inner);
    };
    if (round.obstacle(index) == nullptr && !round.holds_obstacle(index, is_own_fault)) {
      continue;
    }
    if (!compute_both_branches(round, index)) {
      round.advise(index,
                   "its condition is not constant; fix the extent that it tests, or give the branches equal ranks");
      continue;
    }
    for (const size_t end = round.graph.end_of(index); index + 1 < end;) {
      if (must_leave_branch(round.site(++index))) {
        round.cure(index, "to stand outside the If, of which both branches are then computed");
      }
    }
  }
}

}  // namespace plugsmith::plan

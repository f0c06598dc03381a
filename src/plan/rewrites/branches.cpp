// Takes nodes out of If and Loop.
#include "model/definitions.h"
#include "plan/rewrites/round.h"
#include "target/control_flow.h"

namespace plugsmith::plan {
namespace {

/// Copies a branch's weights and nodes into the If's own scope, under their own names.
void copy_out(Round& round, size_t index, const model::Scope& branch, const onnx::GraphProto& whole) {
  for (const onnx::TensorProto& weight : whole.initializer()) {
    round.graph.add(index, model::make_constant(weight.name(), weight));
    round.graph.may_drop(weight.name());
  }
  for (const size_t inner : branch.sites) {
    round.graph.add(index, round.graph.node(inner), {inner});
  }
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

bool is_sized_by_data(const model::Site& site) {
  return model::is_data_dependent(*site.node) || model::is_standard(*site.node, "NonMaxSuppression") ||
         target::has_varying_shape(site);
}

/// Computes both branches, and picks each output. TensorRT works out the shapes of both in any case, and none of its
/// layers fails on values.
bool compute_both_branches(Round& round, size_t index) {
  const model::Site& site = round.site(index);
  const auto is_endless = [](const onnx::NodeProto& node) {
    return node.op_type() == "Loop" && !model::has_input(node, 0);
  };
  const std::array positions = {position_of(*site.node, "else_branch"), position_of(*site.node, "then_branch")};
  const std::vector<const model::Scope*> branches = round.graph.bodies(index);
  if (!positions[0] || !positions[1] || target::branches_differ_in_rank(site) ||
      model::any_node(branches[0]->graph->node(), is_endless) ||
      model::any_node(branches[1]->graph->node(), is_endless)) {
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
    copy_out(round, index, *branches[branch], *model::subgraphs_of(round.graph.node(index))[branch]);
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
      if (round.site(++index).scope == other) {
        round.cure(index, "away, with the branch that is never taken");
      }
    }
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
      return inner.scope->owner == index && is_sized_by_data(inner);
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
      if (is_sized_by_data(round.site(++index))) {
        round.cure(index, "to stand outside the If, of which both branches are then computed");
      }
    }
  }
}

}  // namespace plugsmith::plan

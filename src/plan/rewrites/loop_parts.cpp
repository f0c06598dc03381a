#include "plan/rewrites/loop_parts.h"

#include "model/order.h"

namespace plugsmith::plan {
namespace {

/// The body's nodes that `needed` follows from, in their order. `needed` gains what they read.
model::Nodes nodes_for(const model::Nodes& nodes, std::set<std::string>& needed) {
  std::map<std::string, int> producers;
  for (int index = 0; index < nodes.size(); ++index) {
    for (const std::string& output : nodes[index].output()) {
      producers[output] = index;
    }
  }
  producers.erase("");
  std::set<int> kept;
  for (std::vector<std::string> pending(needed.begin(), needed.end()); !pending.empty();) {
    const auto producer = producers.find(pending.back());
    needed.insert(std::move(pending.back()));
    pending.pop_back();
    if (producer != producers.end() && kept.insert(producer->second).second) {
      std::ranges::move(model::reads_of(nodes[producer->second]), std::back_inserter(pending));
    }
  }
  model::Nodes result;
  for (const int index : kept) {
    *result.Add() = nodes[index];
  }
  return result;
}

void declare(google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>& values, const std::string& name,
             const onnx::TypeProto& type) {
  onnx::ValueInfoProto& value = *values.Add();
  value.set_name(name);
  *value.mutable_type() = model::without_invented_symbols(type);
}

}  // namespace

std::optional<LoopParts> LoopParts::of(model::Graph& graph, size_t site) {
  const onnx::NodeProto& loop = graph.node(site);
  const std::vector<const onnx::GraphProto*> bodies = model::subgraphs_of(loop);
  if (bodies.size() != 1 || bodies[0]->input_size() != loop.input_size() || loop.input_size() < model::kFirstCarried ||
      bodies[0]->output_size() != loop.output_size() + 1 || bodies[0]->output_size() + 1 < loop.input_size()) {
    return std::nullopt;
  }
  const onnx::GraphProto& body = *bodies[0];
  const onnx::GraphProto& typed = *graph.bodies(site)[0]->graph;
  LoopParts parts{
      loop,
      loop.input(0),
      body.input(0).name(),
      {loop.input(1), body.input(1).name(), body.output(0).name(), "", model::tensor_type(Proto::BOOL, {})}};
  parts.node.clear_attribute();
  if (loop.name().empty()) {
    parts.node.set_name(graph.node_names.fresh(model::label_of(loop)));
  }
  for (int output = 0; output < loop.output_size(); ++output) {
    const std::string& after = body.output(output + 1).name();
    if (const int input = output + model::kFirstCarried; input < loop.input_size()) {
      parts.carried.push_back(
          {loop.input(input), body.input(input).name(), after, loop.output(output), typed.input(input).type()});
    } else {
      parts.scanned.push_back({after, loop.output(output), typed.output(output + 1).type()});
    }
  }
  for (const onnx::TensorProto& weight : body.initializer()) {
    *parts.nodes.Add() = model::make_constant(weight.name(), weight);
  }
  parts.nodes.MergeFrom(body.node());
  return parts;
}

LoopParts::Carried& LoopParts::carry(const Value& first, Writer& body, const std::function<Value(const Value&)>& next) {
  const Value before = body.tensor(body.fresh_name("before"), Proto::INT64);
  carried.push_back(
      {first.name, before.name, next(before).name, body.fresh_name("last"), model::tensor_type(Proto::INT64, {})});
  return carried.back();
}

void LoopParts::append(Writer& body) { nodes.MergeFrom(body.take_nodes()); }

std::set<std::string> LoopParts::reduce_to(const std::set<std::string>& outputs) {
  std::erase_if(scanned, [&](const Scanned& one) { return !outputs.contains(one.all); });
  std::set<std::string> needed = {condition.after};
  for (const Scanned& one : scanned) {
    needed.insert(one.each);
  }
  const auto is_needed = [&](const Carried& one) { return outputs.contains(one.last) || needed.contains(one.before); };
  model::Nodes kept;
  for (size_t known = 0; known != needed.size();) {
    known = needed.size();
    for (const Carried& one : carried) {
      if (is_needed(one)) {
        needed.insert({one.first, one.before, one.after});
      }
    }
    kept = nodes_for(nodes, needed);
  }
  std::erase_if(carried, [&](const Carried& one) { return !is_needed(one); });
  nodes = std::move(kept);
  return needed;
}

void LoopParts::write(Writer& writer, bool is_copy) const {
  onnx::NodeProto loop = model::make_node("Loop", {trip_count, condition.first}, {});
  onnx::GraphProto body;
  body.set_name("body");
  *body.mutable_node() = nodes;
  std::set<std::string> results;  // Each output of a body must be a tensor of its own, which a node there makes.
  for (const onnx::NodeProto& own : nodes) {
    results.insert(own.output().begin(), own.output().end());
  }
  const auto give = [&](const std::string& name, const onnx::TypeProto& type) {
    const bool needs_copy = results.erase(name) == 0;
    declare(*body.mutable_output(), needs_copy ? writer.fresh_name("result") : name, type);
    if (needs_copy) {
      *body.add_node() = model::make_node("Identity", {name}, {body.output().rbegin()->name()});
    }
  };
  declare(*body.mutable_input(), iteration, model::tensor_type(Proto::INT64, {}));
  declare(*body.mutable_input(), condition.before, condition.type);
  give(condition.after, condition.type);
  for (const Carried& one : carried) {
    loop.add_input(one.first);
    loop.add_output(one.last);
    declare(*body.mutable_input(), one.before, one.type);
    give(one.after, one.type);
  }
  for (const Scanned& one : scanned) {
    loop.add_output(one.all);
    give(one.each, one.type);
  }
  if (is_copy) {
    model::sort_nodes(*body.mutable_node());
    writer.rename_apart(body);
  } else {
    loop.set_name(node.name());
    *loop.mutable_metadata_props() = node.metadata_props();
  }
  *loop.add_attribute() = attribute("body", std::move(body));
  writer.add(std::move(loop));
}

}  // namespace plugsmith::plan

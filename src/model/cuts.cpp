#include "model/cuts.h"

#include "model/functions.h"
#include "model/node.h"

namespace plugsmith::model {

TensorNames computed_tensors(const onnx::GraphProto& graph) {
  TensorNames names;
  for (const onnx::NodeProto& node : graph.node()) {
    names.insert(node.output().begin(), node.output().end());
  }
  names.erase("");
  return names;
}

TensorNames downstream_of(const onnx::ModelProto& model, const std::function<bool(const onnx::NodeProto&)>& is_source,
                          const TensorNames& stops) {
  std::set<std::string> functions;
  const auto starts_it = [&](const onnx::NodeProto& node) {
    return is_source(node) || functions.contains(function_id(node));
  };
  for (size_t known = SIZE_MAX; known != functions.size();) {
    known = functions.size();
    functions = functions_with(model, starts_it);
  }
  TensorNames reached;
  for (const onnx::NodeProto& node : model.graph().node()) {
    bool follows = starts_it(node);
    for (const onnx::GraphProto* body : subgraphs_of(node)) {
      follows |= any_node(body->node(), starts_it);
    }
    for (const std::string& name : reads_of(node)) {
      follows |= reached.contains(name) && !stops.contains(name);
    }
    if (follows) {
      reached.insert(node.output().begin(), node.output().end());
      reached.erase("");
    }
  }
  return reached;
}

Model cut_out(Model model, const TensorNames& outputs, const std::map<std::string, onnx::TypeProto>& given) {
  onnx::GraphProto& graph = *model.proto.mutable_graph();
  TensorNames needed = outputs;
  Nodes kept;
  for (auto node = graph.mutable_node()->rbegin(); node != graph.mutable_node()->rend(); ++node) {
    bool is_needed = false;
    for (std::string& name : *node->mutable_output()) {
      name += given.contains(name) ? " (unused)" : "";
      is_needed |= !name.empty() && needed.contains(name);
    }
    if (is_needed) {
      const std::vector<std::string> reads = reads_of(*node);
      needed.insert(reads.begin(), reads.end());
      *kept.Add() = std::move(*node);
    }
  }
  std::reverse(kept.pointer_begin(), kept.pointer_end());
  graph.mutable_node()->Swap(&kept);
  for (const auto& [name, type] : given) {
    onnx::ValueInfoProto& input = *graph.add_input();
    input.set_name(name);
    *input.mutable_type() = type;
  }
  graph.mutable_value_info()->MergeFrom(graph.output());  // A vendor's node has its types from those.
  graph.clear_output();
  std::map<std::string, const onnx::ValueInfoProto*> declarations;
  for (const onnx::ValueInfoProto& declared : graph.value_info()) {
    declarations[declared.name()] = &declared;
  }
  for (const std::string& name : outputs) {
    onnx::ValueInfoProto& output = *graph.add_output();
    output.set_name(name);
    if (declarations.contains(name)) {
      *output.mutable_type() = declarations[name]->type();
    }
  }
  return model;
}

void drop_unread_sources(onnx::GraphProto& graph) {
  TensorNames read;
  for (const onnx::NodeProto& node : graph.node()) {
    std::ranges::copy(reads_of(node), std::inserter(read, read.end()));
  }
  const auto drop_from = [&](auto& sources) {
    const auto is_read = [&](const auto* source) { return read.contains(source->name()); };
    const int kept =
        std::stable_partition(sources.pointer_begin(), sources.pointer_end(), is_read) - sources.pointer_begin();
    sources.DeleteSubrange(kept, sources.size() - kept);
  };
  drop_from(*graph.mutable_input());
  drop_from(*graph.mutable_initializer());
}

}  // namespace plugsmith::model

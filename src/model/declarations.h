// What a model declares of the tensors that it computes. Exporters write down their example's shapes, and editors leave
// those in place, so a declaration counts only for what inference cannot find.
#pragma once

#include <functional>
#include <unordered_map>

#include "model/type.h"

namespace plugsmith::model {

/// Keeps the element type and the rank.
void forget_extents(onnx::TypeProto& type);

/// Holds a graph's declarations while inference runs without them.
class Declarations {
 public:
  /// Whether inference calls `complete` for a node. The others' outputs stay declared, without extents.
  using IsCompleted = std::function<bool(const onnx::NodeProto&)>;

  Declarations(onnx::GraphProto& graph, IsCompleted is_completed);

  /// Removes from the graph and its subgraphs all that is declared or inferred of their nodes' outputs.
  void clear(onnx::GraphProto& graph) const;

  /// Adds the declared element type and rank to an output that lacks them. Extents come too only if `is_only_source`.
  void complete(const onnx::NodeProto& node, size_t output, bool is_only_source, onnx::TypeProto& type) const;

 private:
  void record(onnx::GraphProto& graph);

  IsCompleted is_completed_;
  std::unordered_map<const onnx::NodeProto*, std::vector<onnx::TypeProto>> outputs_;
};

class Graph;

/// Makes the model's declarations claim no more than inference finds. No edit may be pending.
void correct_declarations(Graph& graph);

}  // namespace plugsmith::model

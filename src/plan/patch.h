// Edits of a model as a value.
#pragma once

#include <span>

#include "model/graph.h"

namespace plugsmith::plan {

/// The main graph, or one of a node's subgraphs.
struct ScopeId {
  std::optional<model::NodeId> owner = {};
  int position = 0;  ///< Among the owner's subgraphs
};

struct Patch {
  /// A node that is added, or that takes the place of the one with its identity. Its subgraphs have no nodes and no
  /// weights, since those have entries of their own.
  struct Node {
    model::NodeId id;
    ScopeId scope;
    onnx::NodeProto proto;
  };

  struct Weight {
    ScopeId scope;
    onnx::TensorProto proto;
  };

  std::vector<model::NodeId> removed;
  std::vector<Node> nodes;  ///< Each comes after its owner.
  std::vector<Weight> weights;
  std::vector<onnx::ValueInfoProto> inputs;  ///< These two are added to the model's.
  std::vector<onnx::ValueInfoProto> outputs;

  void append(Patch other);
};

/// A copy of the node as a Patch holds it.
onnx::NodeProto without_bodies(const onnx::NodeProto& node);

/// For a graph whose identities are still its sites. It commits them all, and so drops what is then unread.
void apply_patches(model::Graph& graph, std::span<const Patch* const> patches);

}  // namespace plugsmith::plan

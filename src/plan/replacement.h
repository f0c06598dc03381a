// The unit of a plan: some of the user's nodes, and what stands in their place.
//
// The steps of planning edit a copy of the model, one after another. The replacements are then read off the difference
// between the two graphs. Changes that share a tensor which only one of the graphs has belong together, and all others
// are independent, so any subset of the replacements gives a model that computes the same.
#pragma once

#include "plan/diagnosis.h"
#include "plan/patch.h"
#include "plan/plugin_call.h"

namespace plugsmith::plan {

struct Replacement {
  std::vector<model::NodeId> nodes;  ///< The user's own, in order
  std::vector<std::string> labels;   ///< What the user calls each

  /// The worst verdict on one of them. There is none if they were only selected.
  std::optional<target::Verdict> reason;

  Patch patch;                    ///< What it changes first
  std::vector<PluginCall> calls;  ///< The nodes that then become plugins
};

/// What a graph holds, in enough detail to tell later what has changed.
struct Inventory {
  struct Node {
    model::NodeId id;
    ScopeId scope;
    std::string label;
    std::string op_type;
    size_t hash;  ///< It leaves out what its subgraphs hold.
    std::vector<std::string> reads;
    std::vector<std::string> defines;  ///< Its outputs, and its subgraphs' inputs
  };

  explicit Inventory(const model::Graph& graph);

  std::vector<Node> nodes;  ///< By site
  std::unordered_set<std::string> tensors;
  std::vector<std::pair<ScopeId, const onnx::TensorProto*>> weights;  ///< They hold until the graph is edited.
  int outputs;                                                        ///< How many the model has

 private:
  void add(const model::Graph& graph, const onnx::GraphProto& proto, const ScopeId& scope);
};

/// `before` is that of `graph` when it was made. `calls` replace nodes that it has now.
std::vector<Replacement> form_replacements(const Inventory& before, const model::Graph& graph,
                                           std::vector<PluginCall> calls, const std::vector<Diagnosis>& diagnoses);

}  // namespace plugsmith::plan

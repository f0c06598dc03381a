// Decides what TensorRT can keep and who implements the rest.
#pragma once

#include "model/model.h"
#include "plan/regions.h"

namespace plugsmith::plan {

struct Survey {
  std::vector<Need> needs;
  size_t nodes = 0;        ///< In all, after inlining
  size_t left_native = 0;  ///< How many of them have a tuned operator, but do not need it
};

/// A node for a tuned operator.
struct Replacement {
  Need need;
  size_t site;  ///< The node's place in the order of for_each_node
  bool in_subgraph;
  std::vector<onnx::TypeProto> inputs;
  std::vector<onnx::TypeProto> outputs;
  std::vector<std::string> stands_for = {};  ///< The user's nodes, if it came from a pattern
};

struct Plan {
  Survey survey;
  std::vector<Replacement> replacements;
  std::vector<Fusion> fusions;

  std::vector<Need> with(Remedy remedy) const;
};

/// Looks at every node, in subgraphs and functions too. It makes the model's tensors' names unique, inlines functions
/// where it must, applies the rewrites, and corrects stale declarations.
Plan make_plan(model::Model& model, const Selection& selection);

}  // namespace plugsmith::plan

// All that plugsmith knows of particular operators. The folders of ops/ and the user's specs add theirs.
#pragma once

#include <functional>

#include "operator/operators.h"
#include "plan/diagnosis.h"
#include "plan/pattern.h"

namespace plugsmith::plan {

/// What the steps of planning work on. The graph is that of a copy of the model, so they may edit it at will, as long
/// as a tensor's name keeps its meaning.
struct Planning {
  model::Graph& graph;
  const op::Operators& operators;
  Options options;                        ///< A step may select more nodes.
  std::vector<Diagnosis> diagnoses = {};  ///< Those of the nodes that the steps so far have dealt with

  Blames blames = Blames(options.blames);
  std::set<std::string> unquantized = {};            ///< Tensors that were dequantized, and are now plain reals
  std::map<model::NodeId, std::string> advice = {};  ///< Why no rewrite could take a node
};

/// A step for nodes that do not match plugins one to one.
struct Pass {
  /// Commits its edits, and adds a diagnosis for each node that it replaces.
  std::function<void(Planning&)> run;

  /// Makes the same nodes computable by references, in the plainest way. It may be null.
  std::function<void(model::Model&, const op::Operators&)> lower_for_reference = nullptr;
};

/// With --optimize, has the tuned plugins that were `found` take in their neighbours, once all types are final. It adds
/// a diagnosis for each node that it replaces, and says whether there are edits to commit.
using Fusion = std::function<bool(Planning&, const Examination& found)>;

struct Registry {
  /// It starts with the shape rules of the compiler's lowerings and of vendors' definitions, and with the pass that
  /// mends mixed types.
  Registry();

  op::Operators operators;
  std::vector<Pattern> patterns;
  std::vector<Pass> passes;  ///< They run in this order, before the patterns.
  std::vector<Fusion> fusions;
};

/// With every folder of ops/. It is defined in ops/registry.cpp, so only the pipeline and the commands call it.
Registry built_in_registry();

/// Has each pass make its nodes computable by references, and expands the vendors' nodes that ONNX Runtime lacks. The
/// model gains the inputs that a plan would give it.
void lower_for_reference(model::Model& model, const Registry& registry);

}  // namespace plugsmith::plan

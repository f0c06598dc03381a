// One plugin node of the rewired model, with all that it takes to write it, whatever kind of plugin it is.
#pragma once

#include "model/graph.h"
#include "operator/port.h"
#include "operator/tuned.h"
#include "plan/options.h"

namespace plugsmith::plan {

struct PluginCall {
  std::vector<model::NodeId> nodes;  ///< Those that give way: the user's, or ones that its replacement adds
  std::shared_ptr<op::Implementation> implementation;
  op::Boundary boundary;

  /// What it computes from its plain and packed inputs, as output folders store that for the checks.
  onnx::FunctionProto original = {};

  /// Ordinary nodes that compute its shape inputs from those inputs.
  onnx::FunctionProto sizes = {};

  /// What other runtimes compute in its place, in the model's types. Only a portable plan has it.
  std::optional<onnx::FunctionProto> portable_body = {};

  std::vector<std::string> combinations = {};  ///< The optional signatures that it offers
  bool needs_scratch_output = false;           ///< Whether TensorRT must give it its workspace as an output
  std::vector<std::string> labels = {};        ///< The user's nodes that it stands for
};

/// The operator must have adapted to the node's inputs.
op::Boundary boundary_of(const op::Tuned& tuned, const model::Site& site, const target::Target& target);
PluginCall call_of(const std::shared_ptr<op::Tuned>& tuned, const model::Graph& graph, size_t index,
                   const Options& options);

}  // namespace plugsmith::plan

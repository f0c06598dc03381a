// What a plugin that plugsmith did not write should give: by the user's word, or by whatever the model says it means.
#pragma once

#include "checks/oracle/oracle.h"
#include "model/model.h"

namespace plugsmith::checks {

/// What the user expects, from --expect or --reference.
struct Reference {
  std::optional<Arrays> values;  ///< For the user's inputs
  std::optional<model::Model> original;

  std::string name() const { return values ? "--expect" : "the original model"; }

  /// Those of the named tensors that it knows, for these inputs of the model.
  Arrays evaluate(const std::vector<std::string>& names, const Arrays& inputs, bool are_the_users,
                  Python& python) const;
};

std::vector<std::string> output_names(const onnx::GraphProto& graph);

/// Reads --expect, whose keys must name tensors of the graph. It may also be one output's .npy file.
Arrays load_expected(const onnx::GraphProto& graph, const fs::path& file, Python& python);

/// An oracle of the values in `expected`. Nothing unless that has one of the node's outputs.
std::optional<Oracle> oracle_by_name(const onnx::NodeProto& node, const Arrays& expected, const std::string& name);

/// The node's outputs, if ONNX Runtime or a function of the model can compute them.
std::optional<Outputs> evaluate_node(const onnx::ModelProto& model, const onnx::NodeProto& node, const Sample& inputs,
                                     Python& python);

/// The node without what only tells TensorRT where its plugin is.
onnx::NodeProto without_plugin_attributes(onnx::NodeProto node);

}  // namespace plugsmith::checks

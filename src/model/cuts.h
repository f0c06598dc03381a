// Cutting a model's main graph at some of its tensors.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "model/model.h"

namespace plugsmith::model {

using TensorNames = std::set<std::string>;

/// The outputs of the graph's own nodes.
TensorNames computed_tensors(const onnx::GraphProto& graph);

/// The tensors that follow from a node for which `is_source` holds, in a subgraph or a function too. Those of `stops`
/// are among them, but pass nothing on.
TensorNames downstream_of(const onnx::ModelProto& model, const std::function<bool(const onnx::NodeProto&)>& is_source,
                          const TensorNames& stops = {});

/// Only what it takes to compute `outputs`, if the tensors of `given` become inputs of those types.
Model cut_out(Model model, const TensorNames& outputs, const std::map<std::string, onnx::TypeProto>& given = {});

/// Removes the inputs and the initializers that no node reads.
void drop_unread_sources(onnx::GraphProto& graph);

}  // namespace plugsmith::model

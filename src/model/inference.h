// Type and shape inference: ONNX's own, taught the nodes of tuned operators and of other vendors.
#pragma once

#include <functional>

#include "model/type.h"

namespace plugsmith::model {

/// The outputs of a node that ONNX does not know, or nothing.
using Inference = std::function<std::vector<onnx::TypeProto>(const onnx::NodeProto&, const std::vector<Type>& inputs)>;

/// Replaces value_info by what follows from the inputs. What it cannot infer stays unknown: that is never an error.
/// Declarations only supply missing types and ranks, and the extents of nodes that nothing here knows.
void infer_types(onnx::ModelProto& model, const Inference& more);

/// Drops the names that inference made up for unknown extents.
onnx::TypeProto without_invented_symbols(onnx::TypeProto type);

}  // namespace plugsmith::model

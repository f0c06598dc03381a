// Type and shape inference: ONNX's own, taught the nodes of tuned operators and of other vendors.
#pragma once

#include <onnx/onnx_pb.h>

namespace plugsmith::model {

/// Fills in value_info as far as it can. What it cannot infer stays unknown: that is never an error.
void infer_types(onnx::ModelProto& model);

/// Drops the names that inference made up for unknown extents.
onnx::TypeProto without_invented_symbols(onnx::TypeProto type);

}  // namespace plugsmith::model

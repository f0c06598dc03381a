// The outputs of vendors' nodes that plugsmith has no kernel for, so that inference reaches the nodes after them.
#pragma once

#include <vector>

#include "model/type.h"

namespace plugsmith::model {

/// Nothing for a node that is not in the table.
std::vector<onnx::TypeProto> infer_vendor_node(const onnx::NodeProto& node, const std::vector<Type>& inputs);

}  // namespace plugsmith::model

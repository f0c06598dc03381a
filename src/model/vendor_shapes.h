// The outputs of vendors' nodes that no tuned operator reads, so that inference reaches the nodes after them.
#pragma once

#include <vector>

#include "model/type.h"

namespace plugsmith::model {

/// Nothing for a node that is not in the table.
std::vector<onnx::TypeProto> infer_vendor_node(const onnx::NodeProto& node, const std::vector<Type>& inputs);

/// mmcv's cummax and cummin give int64 indices in PyTorch, and int32 in mmcv's plugin. Where the model declares int32,
/// this gives the node the attribute below, which holds that type.
void mark_index_types(onnx::GraphProto& graph);
constexpr const char* kIndexTypeAttribute = "plugsmith_index_type";

}  // namespace plugsmith::model

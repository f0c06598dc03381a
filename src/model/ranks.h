// The ranks that ONNX's inference gives up on although they are plain. One lost rank hides those of all later nodes.
#pragma once

#include <onnx/defs/schema.h>

#include <functional>

namespace plugsmith::model {

bool may_lose_rank(const std::string& op_type);

/// For a node of such a type: calls `infer`, which is ONNX's inference, and adds the ranks that it leaves out.
void infer_with_ranks(onnx::NodeProto& node, onnx::InferenceContext& context, const std::function<void()>& infer);

}  // namespace plugsmith::model

// The shapes of the values that a Loop carries. ONNX lets them change, so its inference gives up on them.
#pragma once

#include <onnx/defs/schema.h>

#include <functional>

namespace plugsmith::model {

/// A Loop gets this attribute from inference if an iteration changes a carried value's shape.
constexpr const char* kReshapesAttribute = "plugsmith_reshapes";

/// Starts from the first values' shapes, and calls `infer_body` until the body keeps all the extents that are left.
/// `is_first` is false if an enclosing Loop has had this one inferred before.
void infer_loop(onnx::NodeProto& node, onnx::InferenceContext& context, bool is_first,
                const std::function<void()>& infer_body);

}  // namespace plugsmith::model

// The ranks and extents that ONNX's inference gives up on although they are plain. One lost rank hides those of all
// later nodes.
#pragma once

#include <onnx/defs/schema.h>

namespace plugsmith::model {

/// Adds them to what ONNX has inferred of a node's outputs.
void add_plain_ranks(const onnx::NodeProto& node, onnx::InferenceContext& context);

}  // namespace plugsmith::model

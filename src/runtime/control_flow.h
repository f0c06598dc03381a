// What If, Loop and Scan mean, given a way to run their bodies.
#pragma once

#include "runtime/value.h"

namespace plugsmith::runtime {

using RunBody = std::function<std::vector<Value>(const onnx::GraphProto& body, const std::vector<Value>& inputs)>;

/// `inputs` has nothing where the node's input is left out. Any other operator is an Error.
std::vector<Value> run_control_flow(const onnx::NodeProto& node, const std::vector<std::optional<Value>>& inputs,
                                    const RunBody& run_body);

}  // namespace plugsmith::runtime

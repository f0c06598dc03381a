// What ONNX itself says about an operator: its schema, and the function that defines it.
#pragma once

#include <onnx/onnx_pb.h>

#include <optional>
#include <vector>

namespace onnx {
class OpSchema;
}

namespace plugsmith::model {

/// Null for a node that ONNX does not know. `opset` is that of the node's domain.
const onnx::OpSchema* find_schema(const onnx::NodeProto& node, int opset);

bool has_definition(const onnx::NodeProto& node, int opset);

/// The function, with the node's attributes filled in.
std::optional<onnx::FunctionProto> definition_of(const onnx::NodeProto& node, int opset,
                                                 const std::vector<onnx::TypeProto>& inputs);

bool is_random(const onnx::NodeProto& node);

/// Whether it is Shape or Size.
bool reads_only_shape(const onnx::NodeProto& node);

/// Whether the size of an output depends on an input's data.
bool is_data_dependent(const onnx::NodeProto& node);

/// Whether TensorRT needs the values of this input to know the shapes of the node's outputs.
bool is_shape_operand(const onnx::NodeProto& node, int input);

}  // namespace plugsmith::model

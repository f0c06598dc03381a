// The order of nodes. ONNX wants each after those it reads from; graph editors often forget, and TensorRT forgives.
#pragma once

#include <onnx/onnx_pb.h>

namespace plugsmith::model {

/// Sorts every graph and function, moving no node that need not move. A cycle, a tensor that nothing produces and a
/// tensor that is produced twice are Errors.
void sort_nodes(onnx::ModelProto& model);

/// The same for one subgraph's own nodes, which may read anything from around them.
void sort_nodes(google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes);

}  // namespace plugsmith::model

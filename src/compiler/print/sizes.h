// Prints given extents as ordinary ONNX nodes, which TensorRT evaluates as shape tensors.
#pragma once

#include "compiler/compile.h"
#include "compiler/ir/program.h"

namespace plugsmith::compiler {

/// It takes the region's inputs, and gives int64 tensors of up to 8 extents each. It is valid from opset 9 on.
/// `shapes` has the inputs' symbols.
onnx::FunctionProto print_sizes(const onnx::FunctionProto& region, const std::vector<Exprs>& shapes,
                                const Exprs& extents);

}  // namespace plugsmith::compiler

// Lowers a list of nodes. One without a lowering of its own goes through the function that ONNX defines it by.
#pragma once

#include "compiler/lower/operation.h"

namespace plugsmith::compiler {

/// Lowers a function's nodes, and gives its outputs. Whatever goes wrong is a NodeRefusal.
Tensors lower(const onnx::FunctionProto& function, const Tensors& inputs);

}  // namespace plugsmith::compiler

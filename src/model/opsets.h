// Moves a model to a later version of ONNX's operators.
#pragma once

#include "model/inference.h"
#include "model/model.h"

namespace plugsmith::model {

/// Respells each node whose operator has changed, by ONNX's own converter. Functions keep their own opset.
/// It is an Error if a node cannot be converted, and the model then keeps its opset.
void raise_opset(Model& model, const Inference& inference, int opset);

}  // namespace plugsmith::model

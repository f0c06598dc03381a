// The ONNX nodes that this folder's plugin answers to.
#pragma once

#include <memory>

#include "model/tuned.h"

namespace plugsmith::deform_attention {

std::unique_ptr<model::Tuned> match(const onnx::NodeProto& node);

}  // namespace plugsmith::deform_attention

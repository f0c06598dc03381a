// The ONNX nodes that this folder's plugin answers to.
#pragma once

#include <memory>

#include "model/tuned.h"

namespace plugsmith::roi_align {

std::unique_ptr<model::Tuned> match(const onnx::NodeProto& node);

}  // namespace plugsmith::roi_align

// What the tool needs to know of the sparse plugins, beyond their operator structs.
#pragma once

#include "operator/tuned.h"

namespace plugsmith::sparse {

/// Answers only to the plugins' own nodes. rewrite.cpp turns the vendors' nodes into those.
std::unique_ptr<op::Tuned> match(const onnx::NodeProto& node);

}  // namespace plugsmith::sparse

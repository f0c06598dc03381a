// What the tool needs to know of the sparse plugins, beyond their operator structs.
#pragma once

#include "model/tuned.h"

namespace plugsmith::sparse {

/// Answers only to the plugins' own nodes. plan/sparse.h turns the vendors' nodes into those.
std::unique_ptr<model::Tuned> match(const onnx::NodeProto& node);

}  // namespace plugsmith::sparse

// Other spellings of nodes that TensorRT refuses or misreads, which its own layers compute exactly.
#pragma once

#include "model/editor.h"
#include "plan/dataflow.h"
#include "plan/selection.h"

namespace plugsmith::plan {

/// Respells the node of a need that has a problem. Gives what it did, or null.
const char* respell(model::Editor& editor, const Dataflow& flow, size_t index, const Need& need);

}  // namespace plugsmith::plan

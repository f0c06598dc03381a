// Other spellings of nodes that TensorRT refuses or misreads, which its own layers compute exactly.
#pragma once

#include "model/graph.h"
#include "plan/diagnosis.h"

namespace plugsmith::plan {

/// Respells the node of a need that has a problem. Gives what it did, or null.
const char* respell(model::Graph& graph, const model::Scope& scope, size_t index, const Diagnosis& diagnosis);

}  // namespace plugsmith::plan

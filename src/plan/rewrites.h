// Replaces nodes by others that TensorRT has, where that is better than a plugin, or the only way.
#pragma once

#include "plan/diagnosis.h"

namespace plugsmith::plan {

/// Makes one round of rewrites, and says whether there were any. Then they are committed, so `diagnoses` are out of
/// date, and those that they cured have been added to `cured`.
bool rewrite(model::Graph& graph, const Diagnoses& diagnoses, std::vector<Diagnosis>& cured);

/// Follows sequences and optionals whose contents are known, and has their readers take the tensors themselves.
/// Gives the sites that it replaced.
std::vector<size_t> rewrite_sequences(model::Graph& graph);

}  // namespace plugsmith::plan

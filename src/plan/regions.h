// Groups the nodes that need generated code into regions, and compiles each.
#pragma once

#include "plan/combinations.h"
#include "plan/diagnosis.h"

namespace plugsmith::plan {

/// Settles every diagnosis that has no remedy yet, and adds one for each node that a region had to take in. No path
/// leaves a region and comes back. Equal regions share their Implementation.
std::vector<PluginCall> form_regions(const model::Graph& graph, const Options& options,
                                     const Combinations& combinations, Diagnoses& diagnoses);

}  // namespace plugsmith::plan

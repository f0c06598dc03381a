// Copies nodes out of a graph, as a region for the compiler.
#pragma once

#include <set>

#include "compiler/compile.h"
#include "model/graph.h"
#include "target/release.h"

namespace plugsmith::plan {

/// Whether the node is a step of a small computation on shapes and constants, which a region can repeat for itself.
bool is_shape_step(const model::Scope& scope, size_t index);

struct Outlining {
  target::Target target = target::Target::parse("any");
  bool packs = false;    ///< Whether constants of types that cannot cross a boundary are packed
  bool repeats = false;  ///< Whether the region repeats the shape steps that it reads, instead of taking their results
};

/// Members keep their labels as names. Folded constants and repeated nodes have none. `replaced` are the members of all
/// the scope's regions.
compiler::Region outline(const model::Scope& scope, const std::vector<size_t>& members, const Outlining& how,
                         const std::set<size_t>& replaced = {});

}  // namespace plugsmith::plan

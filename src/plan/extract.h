// Copies nodes out of a graph, as a region for the compiler.
#pragma once

#include <set>

#include "compiler/compile.h"
#include "plan/dataflow.h"

namespace plugsmith::plan {

/// An input that nothing reads, for TensorRT 8: it cannot load an engine with a plugin that has none.
constexpr const char* kPlaceholder = "plugsmith_placeholder";

struct Extraction {
  bool borrows;  ///< Whether the region repeats the shape computations that it reads, instead of taking their results
  bool packs;    ///< Whether constants of types that cannot cross a boundary are packed
  bool is_narrow = false;  ///< Whether it is for TensorRT 8, where int64 is such a type
};

/// Members keep their labels as names. Folded constants and borrowed nodes have none. `replaced` are the
/// members of all the graph's regions.
compiler::Region extract_region(const Dataflow& flow, const std::vector<size_t>& members, Extraction how,
                                const std::set<size_t>& replaced = {});

}  // namespace plugsmith::plan

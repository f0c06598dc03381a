// Integer arithmetic that needs int64, such as a hash, which TensorRT before 10.0 would do in int32. A plugin can do it
// in int64, if it takes in every node up to the one that makes the values small again.
#pragma once

#include <set>

#include "model/graph.h"

namespace plugsmith::plan {

/// The nodes that read a constant outside int32, or a product that is likely to be, and those that follow them.
std::set<size_t> sites_beyond_int32(const model::Graph& graph);

}  // namespace plugsmith::plan

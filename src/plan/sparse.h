// Turns the sparse nodes of Lidar_AI_Solution and Autoware into those of ops/sparse. See docs/sparse.md.
//
// It is a pass over the graph, and no operator's spelling, because the plugins do not match the nodes one to one: maps
// are shared, counts are threaded through, and the nodes after a convolution fuse into it.
#pragma once

#include "model/model.h"
#include "plan/selection.h"

namespace plugsmith::plan {

/// The doc_string of the output that --overflow-output adds.
constexpr std::string_view kOverflowOutput = "How many sparse layers dropped sites for lack of capacity";

PassResult rewrite_sparse(model::Model& model, const Selection& selection);

}  // namespace plugsmith::plan

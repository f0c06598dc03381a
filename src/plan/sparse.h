// Turns the sparse nodes of Lidar_AI_Solution and Autoware into those of ops/sparse. See docs/sparse.md.
//
// It is a pass over the graph, and no operator's spelling, because the plugins do not match the nodes one to one: maps
// are shared, counts are threaded through, and the nodes after a convolution fuse into it.
#pragma once

#include "model/model.h"
#include "plan/selection.h"

namespace plugsmith::plan {

/// The doc_string of the output that a model gains if a layer's capacity may be too small.
constexpr std::string_view kOverflowOutput = "How many sparse layers dropped sites for lack of capacity";

PassResult rewrite_sparse(model::Model& model, const Selection& selection);

/// Makes a model whose plugins' references compute the original: each sparse node becomes its own plugin node, with
/// nothing fused, folded or packed, and with room for every site. It has the inputs that `rewrite_sparse` gives it, and
/// the original's outputs. A model without sparse nodes stays as it is.
void lower_sparse_for_reference(model::Model& model);

}  // namespace plugsmith::plan

// Finds the patterns in a model, and with --optimize, replaces each by its tuned operator's node.
#pragma once

#include "model/model.h"
#include "plan/selection.h"

namespace plugsmith::plan {

/// Only looks: there is a need for each node of a pattern's form. `functions` gains the local functions that any part
/// of a pattern was inlined from.
PassResult find_patterns(const model::Analysis& analysis, const Selection& selection, std::set<std::string>& functions);

/// Gives the same needs, and with --optimize, meets them.
PassResult rewrite_patterns(model::Model& model, const Selection& selection);

}  // namespace plugsmith::plan

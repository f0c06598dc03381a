// What only the releases before TensorRT 10.0 refuse or misread, and the rewrites that cure it.
#pragma once

#include "model/editor.h"
#include "plan/dataflow.h"
#include "plan/selection.h"

namespace plugsmith::plan {

/// Whether such a release can take the tensor's values for a shape: they come from no loop or floating-point input.
bool can_size_legacy_tensor(const model::Scope& scope, const std::string& name);

/// Adds the nodes that such a target refuses or gets wrong, beyond those of target/restrictions.h.
void add_legacy_needs(const model::Analysis& analysis, const Selection& selection, Needs& needs);

/// Replaces the node of such a need by others that the target reads rightly. Gives what it did, or null.
const char* rewrite_legacy(model::Editor& editor, const Dataflow& flow, size_t index, const Need& need);

}  // namespace plugsmith::plan

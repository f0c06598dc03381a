// Replaces nodes by others that TensorRT has, where that is better than a plugin, or the only way.
#pragma once

#include "model/editor.h"
#include "plan/selection.h"

namespace plugsmith::plan {

/// Makes one round of rewrites, and says whether there were any. Then the analysis and the needs are out of date, and
/// those that were met have been added to `met`.
bool rewrite(onnx::ModelProto& model, const model::Analysis& analysis, const Needs& needs, std::vector<Need>& met);

/// Follows sequences and optionals whose contents are known, and has their readers take the tensors themselves.
/// Gives the sites that it replaced.
std::vector<size_t> rewrite_sequences(model::Editor& editor, const model::Analysis& analysis);

}  // namespace plugsmith::plan

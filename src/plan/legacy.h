// What only the releases before TensorRT 10.0 refuse or misread, and the rewrites and detours that cure it.
#pragma once

#include "model/graph.h"
#include "plan/diagnosis.h"

namespace plugsmith::plan {

/// Whether the target can take the tensor's values for a shape. Such a release cannot if they come from a loop or from
/// an input that is not int32 or int64.
bool can_size_tensor(const model::Scope& scope, const std::string& name, const target::Target& target);

/// Adds the nodes that such a target refuses or gets wrong, beyond those of target/restrictions.h.
void add_legacy_problems(const model::Graph& graph, const target::Target& target, Diagnoses& diagnoses);

/// Replaces the node of such a diagnosis by others that the target reads rightly. Gives what it did, or null.
const char* rewrite_legacy(model::Graph& graph, size_t index, const Diagnosis& diagnosis);

/// The types through which a plugin's output is cast back to its own, which comes last.
std::vector<model::Element> casts_back_to(model::Element element, const target::Target& target);

/// Adds the nodes that make a tensor for op::Encoding::kExtents, since a V2 plugin has no shape inputs. Gives its name.
std::string add_as_extents(model::Graph& graph, size_t site, const std::string& sizes);

}  // namespace plugsmith::plan

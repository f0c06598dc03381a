// Tells what became of the user's own nodes, from the diagnoses of all that planning made of them.
#pragma once

#include "plan/registry.h"
#include "plan/replacement.h"

namespace plugsmith::plan {

/// The diagnoses of the earlier steps and the last ones, each with the identity of the user's node. A node is mentioned
/// once, with its last remedy. Nodes that were added for it are mentioned only if they are unresolved, or need a plugin
/// that it does not have.
std::vector<Diagnosis> of_users_nodes(const Inventory& before, const Planning& planning, const Diagnoses& last);

}  // namespace plugsmith::plan

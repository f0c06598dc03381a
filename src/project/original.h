// The user's model as an output folder keeps it, for `check`. A large weight that the rewired model has too is stored
// only there.
#pragma once

#include <optional>

#include "model/model.h"

namespace plugsmith::project {

/// Call it before the rewired model is saved, which moves that one's external data.
void store_original(model::Model original, const model::Model& rewired, const fs::path& folder);

/// Nothing if the folder has none. A Fault if a weight of the rewired model is no longer the original's.
std::optional<model::Model> load_original(const fs::path& folder, const model::Model& rewired);

}  // namespace plugsmith::project

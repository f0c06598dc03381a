// Makes up inputs for a generated plugin's node. Nothing says which shapes and values its operators accept, so it tries
// likely ones until an oracle does.
#pragma once

#include "host/oracle.h"
#include "model/analysis.h"

namespace plugsmith::host {

/// Weights are the model's own. Dynamic extents are small and odd, or with `aligned`, multiples of 8.
std::optional<std::vector<model::Array>> sample_region(const Original& original, const model::Site& site,
                                                       const model::Model& model, bool aligned, Python& python);

/// For a node of unknown meaning: integers are 0. Nothing unless the model declares every input's type and rank.
std::optional<std::vector<model::Array>> sample_declared(const model::Site& site, const model::Model& model);

/// For an operator of the user's: within its spec's ranges, and with the model's own weights.
std::optional<std::vector<model::Array>> sample_users(const model::Tuned& users, const model::Site& site,
                                                      const model::Model& model, bool aligned);

}  // namespace plugsmith::host

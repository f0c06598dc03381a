// The computations that 16 bits would spoil, as far as the graph alone shows them.
#pragma once

#include <map>

#include "operator/operators.h"

namespace plugsmith::plan {

/// The nodes that need float32, by site, each with what it computes: "coordinates", and so on.
using Hazards = std::map<size_t, std::string>;

/// The node's inputs that are positions. A tuned operator shows those by taking them wider than its data.
std::vector<int> coordinate_inputs(const model::Site& site, const op::Operators& operators);

/// The float32 nodes that must stay so. Where a learned layer gives coordinates, that is the first.
Hazards hazards_of_conversion(const model::Graph& graph, const op::Operators& operators, model::Element to);

/// The 16-bit nodes that need to be float32. Learned layers are left as the user has them.
Hazards hazards_in_16_bits(const model::Graph& graph, const op::Operators& operators);

/// The same among the float32 nodes, for a builder that may run any of them in float16.
Hazards hazards_of_weak_typing(const model::Graph& graph, const op::Operators& operators);

}  // namespace plugsmith::plan

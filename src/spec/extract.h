// Writes the spec of an operator from the nodes that a model has of it.
#pragma once

#include <map>

#include "model/graph.h"

namespace plugsmith::spec {

using Uses = std::vector<const model::Site*>;

/// The nodes that `wanted` picks, grouped by op_type, in the order of their first appearance.
std::vector<Uses> find_uses(const model::Graph& graph, const std::function<bool(const model::Site&)>& wanted);

/// Extents that go together in every node get one name.
std::string extract_spec(const Uses& uses);

/// What tpg's flags say of an operator.
struct TpgHints {
  std::vector<std::string> inputs;  ///< Shapes
  std::vector<std::string> outputs;
  std::vector<std::string> combinations;
};

/// As tpg would.
std::string extract_tpg_spec(const Uses& uses, const TpgHints& hints);

}  // namespace plugsmith::spec

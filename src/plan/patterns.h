// Finds the patterns in a model, and with --optimize, replaces each by its tuned operator's node.
#pragma once

#include "model/model.h"
#include "plan/selection.h"

namespace plugsmith::plan {

struct FoundPatterns {
  std::vector<Need> needs;                                ///< One for each node of a pattern's form
  std::map<std::string, std::vector<std::string>> added;  ///< Each new node's name, and the nodes that it stands for
  std::set<std::string> functions;                        ///< Local functions that the forms' nodes came from
  size_t nodes = 0;                                       ///< How many the model had, if it has changed
};

FoundPatterns find_patterns(model::Model& model, const Selection& selection);

}  // namespace plugsmith::plan

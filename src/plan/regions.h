// Groups the nodes that need generated code into regions, and compiles each.
#pragma once

#include "compiler/compile.h"
#include "plan/selection.h"

namespace plugsmith::plan {

/// Nodes that become one plugin node. No path leaves them and comes back.
struct Fusion {
  std::vector<size_t> sites;
  bool in_subgraph;
  compiler::Region region;
  std::shared_ptr<const compiler::Compiled> compiled;  ///< Of the first equal region, so in that one's names
};

/// Settles every need that has no remedy yet, and adds one for each node that a region had to take in.
std::vector<Fusion> form_regions(const model::Analysis& analysis, const Selection& selection, Needs& needs);

}  // namespace plugsmith::plan

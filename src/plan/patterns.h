// Finds the registered patterns in a graph, and with --optimize, replaces each by its tuned operator's node.
#pragma once

#include "plan/diagnosis.h"
#include "plan/pattern.h"

namespace plugsmith::plan {

/// An occurrence of a pattern that has passed its trial.
struct Match {
  const Pattern* pattern;
  std::vector<size_t> sites;        ///< Those of the tree's operators, in order
  size_t last;                      ///< The site of the node that has its result
  model::Nodes nodes;               ///< What replaces it. The last has that node's output.
  std::set<std::string> functions;  ///< The local functions that any part of it was inlined from
};

/// It only takes names from the graph.
std::vector<Match> find_matches(model::Graph& graph, const std::vector<Pattern>& patterns, const Options& options);

/// One for each node of each match's tree.
std::vector<Diagnosis> diagnose_matches(const model::Graph& graph, const std::vector<Match>& matches,
                                        const Options& options);

/// Commits its edits.
void replace_matches(model::Graph& graph, const std::vector<Match>& matches);

}  // namespace plugsmith::plan

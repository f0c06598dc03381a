// A pattern is a tuned operator that exporters write as a chain of standard nodes. Its tree says where to look, and its
// `propose` what to put there. Neither has to be exact: nothing is replaced unless the two give the same numbers.
#pragma once

#include <map>

#include "model/graph.h"
#include "plan/candidate.h"

namespace plugsmith::plan {

/// An operator with its operands, or without any, a source: a tensor that the pattern reads. On each edge there may be
/// nodes that only rearrange values. Above a Concat, the tree stands once for each input, and all share their sources.
struct PatternTree {
  std::string name;
  std::vector<PatternTree> operands = {};
  std::vector<std::string> through = {};  ///< Operators that may lie between a source and its reader
};

/// One way to bind the tree's sources and its output to tensors.
struct Binding {
  struct Source {
    std::string tensor;
    int steps;  ///< How many of the tree's `through` operators follow it
  };

  std::map<std::string, std::vector<const onnx::NodeProto*>> nodes;  ///< By operator, in the order of Concat's inputs
  std::map<std::string, Source> sources;
  std::string output;  ///< The root's own, or a rearrangement of it
};

struct Pattern {
  std::string name;
  PatternTree tree;

  /// Adds nodes that should compute the binding's output, and gives their result. Nothing if it sees that they
  /// cannot.
  std::optional<std::string> (*propose)(const Binding& binding, Candidate& candidate);
};

/// Where the tree stands in a graph.
struct Occurrence {
  std::vector<size_t> sites;      ///< Of the tree's operators, the root first
  std::vector<Binding> bindings;  ///< Those that take in the most come first.
};

std::optional<Occurrence> find_tree(const model::Scope& scope, const PatternTree& tree, size_t root);

}  // namespace plugsmith::plan

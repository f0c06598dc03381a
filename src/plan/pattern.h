// A pattern is a tuned operator that exporters write as a chain of standard nodes. Its form says where to look, and its
// `propose` what to put there. Neither has to be exact: nothing is replaced unless the two give the same numbers.
#pragma once

#include <map>

#include "plan/dataflow.h"
#include "plan/draft.h"

namespace plugsmith::plan {

/// An operator with its operands, or without any, a source: a tensor that the pattern reads. On each edge there may be
/// nodes that only rearrange values. Above a Concat, the form stands once for each input, and all share their sources.
struct Form {
  std::string name;
  std::vector<Form> operands = {};
  std::vector<std::string> through = {};  ///< Operators that may lie between a source and its reader
};

/// One way to read what was found.
struct Reading {
  struct Source {
    std::string tensor;
    int steps;  ///< How many of the form's `through` operators follow it
  };

  std::map<std::string, std::vector<const onnx::NodeProto*>> nodes;  ///< By operator, in the order of Concat's inputs
  std::map<std::string, Source> sources;
  std::string output;  ///< The root's own, or a rearrangement of it
};

struct Pattern {
  std::string name;
  Form form;

  /// Drafts nodes that should compute the reading's output, and gives their result. Nothing if it sees that they
  /// cannot.
  std::optional<std::string> (*propose)(const Reading& reading, Draft& draft);
};

extern const Pattern kDeformableAttention;

/// Where the form stands in a graph.
struct Occurrence {
  std::vector<size_t> sites;      ///< Of the form's operators, the root first
  std::vector<Reading> readings;  ///< Those that take in the most come first.
};

std::optional<Occurrence> find_form(const Dataflow& flow, const Form& form, size_t root);

}  // namespace plugsmith::plan

// A Loop taken apart, so that carried values and scan outputs can be added and removed.
#pragma once

#include "plan/rewrites/round.h"

namespace plugsmith::plan {

struct LoopParts {
  struct Carried {
    std::string first;   ///< The node's input
    std::string before;  ///< The body's input
    std::string after;   ///< The body's output
    std::string last;    ///< The node's output
    onnx::TypeProto type = {};
  };

  struct Scanned {
    std::string each;  ///< The body's output
    std::string all;   ///< The node's
    onnx::TypeProto type = {};
  };

  /// Nothing unless the body has an input and an output for each of the node's.
  static std::optional<LoopParts> of(model::Graph& graph, size_t site);

  onnx::NodeProto node;  ///< Its name and metadata
  std::string trip_count;
  std::string iteration;
  Carried condition;
  std::vector<Carried> carried = {};
  std::vector<Scanned> scanned = {};
  model::Nodes nodes = {};  ///< The body's, with its weights as Constant nodes

  /// Adds a carried int64 scalar. `next` makes its next value in the body.
  Carried& carry(const Value& first, Writer& body, const std::function<Value(const Value&)>& next);

  /// Takes in what has been written for the body.
  void append(Writer& body);

  /// Leaves only what it takes to compute the condition and those of the node's outputs. Gives all that it then reads.
  std::set<std::string> reduce_to(const std::set<std::string>& outputs);

  /// Writes the Loop. A copy gets fresh names for its body's tensors, so that it can stand beside the original.
  void write(Writer& writer, bool is_copy) const;
};

}  // namespace plugsmith::plan

// Nodes that might replace part of a graph, and the trial that says whether they compute the same.
//
// A trial gives the tensors at the part's edge definite extents and pseudo-random values, follows the model's own shape
// computations from there, and compares single elements of the two results. It costs the same at any size.
#pragma once

#include <map>

#include "model/graph.h"
#include "operator/tuned.h"

namespace plugsmith::plan {

class Candidate {
 public:
  /// New tensors get fresh `names` that start with `stem`. `growth` is added to each guess.
  Candidate(const model::Scope& scope, model::Names& names, std::string stem, int64_t growth = 0)
      : scope_(scope), names_(names), stem_(std::move(stem)), growth_(growth) {}

  /// For an extent that the model leaves open.
  int64_t guess(int64_t usual) const { return usual + growth_; }

  /// Of one of the model's tensors.
  const model::Type& type(const std::string& tensor) const { return scope_.find(tensor).type; }

  // Each gives its output.
  std::string add(const std::string& op_type, const std::vector<std::string>& inputs,
                  const std::vector<onnx::AttributeProto>& attributes = {});
  std::string add_integers(const model::Extents& values);

  /// Extents of the model's tensors, [tensors, axes], from where the model gets them. Nothing if that is unclear.
  std::optional<std::string> add_extents(const std::vector<std::string>& tensors, const std::vector<int>& axes);

  /// It is an Error if the operator does not take the inputs as they are in the trial.
  std::string add_plugin(op::Tuned& tuned, const std::vector<std::string>& inputs);

  /// Makes the tensor an input of the trial, with these extents.
  void assume(const std::string& tensor, const model::Extents& extents);

  /// For other tensors' extents on this axis that the model leaves open.
  void assume_axis(int axis, int64_t extent) { usual_extents_.at(axis) = extent; }

  // What a tensor has in the trial: its extents, and if it is a short list of integers, its values.
  model::Extents measure(const std::string& tensor) const;
  model::Extents evaluate(const std::string& tensor) const;

  /// Whether the candidate's `result` equals the model's `output`, which so many `nodes` compute. What cannot be tried
  /// is an Error.
  bool confirm(const std::string& result, const std::string& output, int64_t nodes) const;

  const model::Nodes& nodes() const { return nodes_; }

 private:
  class Trial;

  std::string add_constant(const model::Extents& extents, const model::Extents& values);
  std::optional<std::string> extent_of(const std::string& tensor, int axis);

  const model::Scope& scope_;
  model::Names& names_;
  std::string stem_;
  int64_t growth_;
  model::Nodes nodes_;
  std::map<std::string, onnx::FunctionProto> definitions_;  ///< Of plugins, by their output
  std::map<std::string, model::Extents> sources_;
  std::map<std::string, int64_t> symbols_;
  model::Extents usual_extents_ = {guess(2), 5, 32 * guess(3), 32 * guess(5), 3, 2,
                                   2,        2};  ///< An image's are multiples of common strides.
};

}  // namespace plugsmith::plan

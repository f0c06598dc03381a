// Computes the tensors that follow from constants and fixed extents.
#pragma once

#include "model/graph.h"
#include "plan/options.h"

namespace plugsmith::plan {

/// It holds until the graph is committed.
class Constants {
 public:
  Constants(const model::Graph& graph, const Options& options) : graph_(graph), options_(options) {}

  /// The values of a stored tensor: see Options::reads_external_data.
  model::Array read(const onnx::TensorProto& tensor) const;

  /// The values of a tensor that the node at the site sees. Nothing if they follow from an input, or are too many.
  const std::optional<model::Array>& of(size_t site, const std::string& name);
  const std::optional<model::Array>& of_input(size_t site, int input);

  /// Folds the BatchNormalization at the site into the weights and the bias of the convolution before it. Changes
  /// nothing, and says so, if it trains or lacks a constant for each of their channels.
  bool fold_normalization(size_t site, model::Array& weights, model::Array& bias);

  /// Takes the tensor to have these values, so that those of the tensors after it follow too.
  void assume(const std::string& name, model::Array values);

 private:
  std::optional<model::Array> compute(size_t site, const std::string& name, int depth);
  const std::optional<model::Array>& find(size_t site, const std::string& name, int depth);

  const model::Graph& graph_;
  const Options& options_;
  std::map<std::string, std::optional<model::Array>> values_;
  bool has_assumptions_ = false;
};

}  // namespace plugsmith::plan

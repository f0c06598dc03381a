// What a model says of a plugin node's inputs, for those who make them up.
#pragma once

#include "checks/oracle/oracle.h"
#include "model/graph.h"

namespace plugsmith::checks {

/// A sample beyond the two usual ones, for another kernel or for values of another size.
struct Variant {
  std::string name;
  Sample inputs;
};

/// A plugin node in its model.
struct NodeContext {
  const model::Site& site;
  const model::Model& model;
  Python& python;
  bool reads_mapped_weight;

  /// Whether inputs of the declared extents, with the model's weights, would take too much memory.
  bool is_too_large() const;

  /// The model's own values of an input that is constant.
  std::optional<model::Array> weights(int input) const;

  /// A sample that goes by the declared types alone: integers are 0. Nothing if a type or a rank is unknown.
  std::optional<Sample> declared_sample() const;
};

}  // namespace plugsmith::checks

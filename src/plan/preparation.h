// What a model undergoes before its nodes are numbered, whichever replacements follow.
#pragma once

#include <set>

#include "model/inference.h"
#include "model/model.h"
#include "model/node.h"

namespace plugsmith::plan {

/// Gives each tensor a name of its own, makes constants of the initializers that are also listed as inputs, and
/// Constant nodes of the boolean ones that are outputs.
void normalize(model::Model& model);

struct Preparation {
  std::vector<std::set<std::string>> inlined;  ///< The local functions to inline, round by round
  int opset = 0;         ///< The version of ONNX's operators to raise the model to, if the rewrites need a later one
  model::Opsets opsets;  ///< The imports that the replacements may rely on

  /// The model's inputs and outputs, with what the passes have corrected of their extents.
  std::vector<onnx::ValueInfoProto> interface;

  /// Takes those two from the model that planning has edited.
  void record(const onnx::ModelProto& edited);

  /// It begins with `normalize`.
  void apply(model::Model& model, const model::Inference& inference) const;
};

}  // namespace plugsmith::plan

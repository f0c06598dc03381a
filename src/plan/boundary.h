// Puts a generated plugin's node in the place of its region, with the casts, packed weights and shape inputs around it.
#pragma once

#include "model/editor.h"
#include "model/model.h"
#include "plan/regions.h"

namespace plugsmith::plan {

class Boundaries {
 public:
  Boundaries(model::Model& model, model::Editor& editor) : model_(model), editor_(editor) {}

  /// Must see every fusion before `splice` sees any, so that one plugin can read what another carries.
  void name_outputs(const Fusion& fusion);

  /// The node has its inputs and outputs, and lacks the rest.
  onnx::NodeProto& splice(const Fusion& fusion);

 private:
  using Key = std::pair<const onnx::GraphProto*, std::string>;

  std::string carry(size_t site, const onnx::ValueInfoProto& input);

  model::Model& model_;
  model::Editor& editor_;
  std::map<Key, std::string> carriers_;
};

/// The region as a function with the plugin node's own inputs and outputs.
onnx::FunctionProto portable_body(const Fusion& fusion, const onnx::NodeProto& call);

}  // namespace plugsmith::plan

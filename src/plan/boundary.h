// Puts casts, packed weights and shape inputs around a plugin's node.
#pragma once

#include "model/editor.h"
#include "model/model.h"
#include "plan/plan.h"

namespace plugsmith::plan {

class Boundaries {
 public:
  Boundaries(model::Model& model, model::Editor& editor, bool is_legacy)
      : model_(model), editor_(editor), is_legacy_(is_legacy) {}

  /// Gives a tuned operator's node the inputs and outputs that its plugin has.
  void connect(const Replacement& replacement);

  /// Must see every fusion before `splice` sees any, so that one plugin can read what another carries.
  void name_outputs(const Fusion& fusion);

  /// The node has its inputs and outputs, and lacks the rest.
  onnx::NodeProto& splice(const Fusion& fusion);

 private:
  using Key = std::tuple<const onnx::GraphProto*, std::string, model::Element>;

  std::string carry(size_t site, const onnx::ValueInfoProto& input, model::Element carrier);
  void restore(size_t site, const std::string& carried, const std::string& name, model::Element element);
  std::string as_extents(size_t site, const std::string& sizes);
  model::Element carrier_of(model::Element element) const { return compiler::carrier_of(element, is_legacy_); }

  model::Model& model_;
  model::Editor& editor_;
  bool is_legacy_;
  std::map<Key, std::string> carriers_;
};

/// The region as a function with the plugin node's own inputs and outputs.
onnx::FunctionProto portable_body(const Fusion& fusion, const onnx::NodeProto& call);

}  // namespace plugsmith::plan

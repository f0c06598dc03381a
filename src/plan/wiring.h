// Connects a plugin's node to the model's tensors: casts, packed weights and shape inputs, as its ports say.
#pragma once

#include "plan/plugin_call.h"

namespace plugsmith::plan {

class Wiring {
 public:
  Wiring(model::Graph& graph, const target::Target& target) : graph_(graph), target_(target) {}

  /// It must see every call before `connect` sees any, so that one plugin can read what another carries.
  void name_outputs(size_t site, const PluginCall& call);

  /// Gives the plugin's node its inputs and outputs, and adds the nodes around it to the site's scope.
  void connect(size_t site, const PluginCall& call, onnx::NodeProto& node);

 private:
  using Key = std::tuple<const onnx::GraphProto*, std::string, model::Element, op::Encoding>;

  Key key_of(size_t site, const op::Port& port);
  std::string carry(size_t site, const op::Port& port);
  void connect_inputs(size_t site, const PluginCall& call, onnx::NodeProto& node);
  void connect_output(size_t site, const op::Port& port, onnx::NodeProto& node);

  model::Graph& graph_;
  const target::Target& target_;
  std::map<Key, std::string> carried_;  ///< The name of each tensor in each form in which it crosses
};

/// The call's portable body, with the inputs and outputs of its node.
onnx::FunctionProto portable_function(const PluginCall& call, const onnx::NodeProto& node, int opset);

}  // namespace plugsmith::plan

// The nodes that one generated plugin computes, with their boundary.
#pragma once

#include "model/node.h"
#include "operator/port.h"

namespace plugsmith::compiler {

struct Region {
  model::Nodes nodes;  ///< Those that stand for the user's have names. The others give constants and shapes.
  model::Opsets opsets;
  std::vector<op::Port> inputs = {};
  std::vector<op::Port> outputs = {};  ///< Their types are what the model declares, which may be nothing.
  bool has_int64 = true;               ///< Whether the target has, which decides the carriers
  bool pads_channels = false;          ///< Whether the channels of a channel-last port may be no whole vectors

  // Each gives the port, which is plain.
  op::Port& add_input(const std::string& tensor, const onnx::TypeProto& type);
  op::Port& add_output(const std::string& tensor, const onnx::TypeProto& type = {});

  /// Adds an input for a target that cannot load a plugin without any.
  void add_placeholder();

  /// The same as a function. Output folders store regions in this form, so it may not change.
  onnx::FunctionProto function() const;
  static Region read(const onnx::FunctionProto& function);

  /// Whether `function` made it, since a stored function may also be a single node.
  static bool is_stored(const onnx::FunctionProto& function) { return function.value_info_size() > 0; }
};

/// Has a constant's bytes cross as they are.
void pack(op::Port& port);

}  // namespace plugsmith::compiler

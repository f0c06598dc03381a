// Runs a model's plugin nodes in their libraries.
#pragma once

#include "operator/operators.h"
#include "runtime/invocation.h"
#include "runtime/walker.h"

namespace plugsmith::runtime {

/// Why the values of these inputs are the user's mistake, and what to do, if they are.
std::optional<std::string> objection_to(const op::Contract& contract, const std::vector<Value>& inputs);

/// Inlines the model's functions that hold plugin nodes, as a Walker needs.
void inline_plugin_nodes(onnx::ModelProto& model, const Plugins& plugins);

class Runner : public CustomNodes {
 public:
  using Observer = std::function<void(const onnx::NodeProto& node, const std::vector<Value>& inputs)>;

  /// `observer` sees each plugin node just before it runs, and is then the one to judge its values.
  Runner(const Plugins& plugins, const op::Operators& operators, Python& python, Observer observer = nullptr)
      : plugins_(plugins), operators_(operators), python_(python), observer_(std::move(observer)) {}

  bool claims(const onnx::NodeProto& node) const override { return plugins_.claims(node); }
  std::vector<Value> run(const onnx::NodeProto& node, const std::vector<Value>& inputs) override;

  /// What each node has said whose capacity was too small.
  const std::vector<std::string>& overflows() const { return overflows_; }

 private:
  const Plugins& plugins_;
  const op::Operators& operators_;
  Python& python_;
  Observer observer_;
  std::vector<std::string> overflows_;
};

}  // namespace plugsmith::runtime

// Runs a model's plugin nodes in their libraries.
#pragma once

#include <functional>

#include "host/invocation.h"
#include "host/walker.h"
#include "model/tuned.h"

namespace plugsmith::host {

/// Why the values of these inputs are the user's mistake, and what to do, if they are.
std::optional<std::string> objection_to(const model::Tuned& tuned, const std::vector<Value>& inputs);

/// Inlines the model's functions that hold plugin nodes.
void inline_plugin_nodes(onnx::ModelProto& model, const Plugins& plugins);

class Runner : public CustomNodes {
 public:
  using Observer = std::function<void(const onnx::NodeProto& node, const std::vector<Value>& inputs)>;

  /// `observer` sees each plugin node just before it runs, and is then the one to judge its values.
  /// With `is_frugal`, large weights reach plugins as a LargeWeight.
  Runner(model::Model& model, const Plugins& plugins, Python& python, Observer observer = nullptr,
         bool is_frugal = false);

  /// The whole model, as it is written.
  Arrays run(Arrays inputs);

  bool claims(const onnx::NodeProto& node) const override { return plugins_.claims(node); }
  std::vector<Value> run(const onnx::NodeProto& node, const std::vector<Value>& inputs) override;

  /// What each node has said whose capacity was too small.
  const std::vector<std::string>& overflows() const { return overflows_; }

 private:
  std::vector<Value> run_plugin(const onnx::NodeProto& node, const std::vector<Value>& inputs);

  const model::Model& model_;
  const Plugins& plugins_;
  Python& python_;
  Observer observer_;
  bool is_frugal_;
  std::vector<std::string> overflows_;
};

}  // namespace plugsmith::host

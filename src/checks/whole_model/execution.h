// A whole model that is ready to run: plugin nodes in their libraries, vendors' nodes by their references, and the rest
// in ONNX Runtime.
#pragma once

#include "checks/whole_model/stand_ins.h"
#include "runtime/runner.h"
#include "target/release.h"

namespace plugsmith::checks {

struct ExecutionOptions {
  runtime::Engine engine = runtime::Engine::kFirstThatWorks;  ///< What runs ONNX's own nodes

  /// With a target, values are narrowed and rounded as they would be there.
  std::optional<target::Target> target = {};

  /// Says which nodes TensorRT will see as they are. No reference stands in for one that a library serves or that
  /// TensorRT imports itself. Without it, that goes for all nodes.
  std::function<bool(const onnx::NodeProto&)> is_deployed = nullptr;

  /// See StandIns. It must outlive the execution.
  const onnx::ModelProto* originals = &onnx::ModelProto::default_instance();
};

class Execution : private runtime::CustomNodes {
 public:
  Execution(model::Model model, const runtime::Plugins& plugins, const op::Operators& operators, Python& python,
            ExecutionOptions options);

  Arrays run(Arrays inputs);

  /// Whether the target's types are narrower than the model's.
  bool is_narrowed() const { return is_narrowed_; }

  /// What each node has said whose capacity was too small.
  const std::vector<std::string>& overflows() const { return runner_.overflows(); }

  /// The plugin nodes that have run in their libraries, by label, each with its plugin.
  const std::map<std::string, std::string>& plugin_nodes_run() const { return plugin_nodes_run_; }

 private:
  bool claims(const onnx::NodeProto& node) const override { return stand_ins_->claims(node) || runner_.claims(node); }
  std::vector<Value> run(const onnx::NodeProto& node, const std::vector<Value>& inputs) override;

  model::Model model_;
  Python& python_;
  ExecutionOptions options_;
  runtime::WeightBudget budget_;
  runtime::Runner runner_;
  bool is_narrowed_ = false;
  std::optional<StandIns> stand_ins_;
  std::map<std::string, std::string> plugin_nodes_run_;
};

}  // namespace plugsmith::checks

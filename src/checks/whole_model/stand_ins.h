// Computes the nodes that ONNX Runtime lacks by their references: vendors' nodes, and those of specs.
#pragma once

#include "checks/semantics/semantics.h"
#include "runtime/walker.h"

namespace plugsmith::checks {

/// Whether a reference may stand in for the node, going by its spelling alone.
bool may_have_stand_in(const onnx::NodeProto& node, const op::Operators& operators);

class StandIns : public runtime::CustomNodes {
 public:
  /// Takes no node for which `is_excluded` holds. A plugin node that `originals` has is computed as the nodes that it
  /// replaced. The model's functions must hold no node that may have a stand-in.
  StandIns(model::Model& model, const op::Operators& operators, const onnx::ModelProto& originals,
           const std::function<bool(const onnx::NodeProto&)>& is_excluded, Python& python, runtime::Engine engine);

  bool claims(const onnx::NodeProto& node) const override { return entries_.contains(runtime::identity_of(node)); }
  std::vector<Value> run(const onnx::NodeProto& node, const std::vector<Value>& inputs) override;

 private:
  struct Entry {
    const model::Site* site;
    std::unique_ptr<Semantics> semantics;  ///< Null for a node with a lowering, which needs its inputs' types
  };

  Outputs evaluate(const Semantics& semantics, const std::vector<Value>& inputs) const;

  Python& python_;
  runtime::Engine engine_;
  model::Graph graph_;
  std::map<std::string, Entry> entries_;
};

}  // namespace plugsmith::checks

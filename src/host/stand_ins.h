// Computes the nodes that ONNX Runtime lacks by their references: vendors' nodes, and those of specs.
#pragma once

#include <deque>
#include <set>

#include "host/oracle.h"
#include "host/walker.h"
#include "model/analysis.h"

namespace plugsmith::host {

/// Identifies a node across copies of its model.
std::string identity_of(const onnx::NodeProto& node);

/// Whether a reference may stand in for the node, going by its spelling alone.
bool may_have_stand_in(const onnx::NodeProto& node);

/// The node by itself, as a region that declares inputs like these.
onnx::FunctionProto region_of(const onnx::NodeProto& node, const model::Opsets& opsets,
                              const std::vector<model::Array>& inputs);

class StandIns : public CustomNodes {
 public:
  /// Takes no node for which `is_excluded` holds. A plugin node that `originals` has (see plan::Rewiring) is computed
  /// as the nodes that it replaced. The model's functions must hold no node that may have a stand-in.
  StandIns(model::Model& model, const onnx::ModelProto& originals,
           const std::function<bool(const onnx::NodeProto&)>& is_excluded, Python& python, Engine engine);

  bool claims(const onnx::NodeProto& node) const override { return entries_.contains(identity_of(node)); }
  std::vector<Value> run(const onnx::NodeProto& node, const std::vector<Value>& inputs) override;

 private:
  struct Entry {
    const model::Site* site;
    Original original;  ///< Its function is null until the inputs' types are known.
  };

  std::vector<model::Array> evaluate(const Original& original, const std::vector<model::Array>& inputs) const;

  Python& python_;
  Engine engine_;
  std::optional<model::Analysis> analysis_;
  std::map<std::string, Entry> entries_;
};

}  // namespace plugsmith::host

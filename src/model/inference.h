// Type and shape inference: ONNX's own, taught the nodes of tuned operators and of other vendors.
#pragma once

#include <unordered_map>

#include "model/values.h"

namespace plugsmith::model {

/// What is known of the operators that ONNX does not define.
class Inference {
 public:
  virtual ~Inference() = default;

  /// The types of a node's outputs, or nothing.
  virtual std::vector<onnx::TypeProto> infer(const onnx::NodeProto& node, const std::vector<Type>& inputs) const = 0;

  /// Writes into nodes what only the graph's declarations say of them, before inference sets those aside.
  virtual void annotate(onnx::GraphProto& graph) const = 0;
};

/// What inference finds out about nodes, besides their outputs' types.
struct Deductions {
  std::unordered_map<const onnx::NodeProto*, PartialValues> values;  ///< Those of each one's first output
  std::unordered_map<const onnx::NodeProto*, std::string> errors;    ///< Why ONNX's own rule refuses a node
};

/// Replaces value_info by what follows from the inputs. What it cannot infer stays unknown: that is never an error.
/// Declarations only supply missing types and ranks, and the extents of nodes that nothing here knows.
Deductions infer_types(onnx::ModelProto& model, const Inference& custom);

/// Drops the names that inference made up for unknown extents.
onnx::TypeProto without_invented_symbols(onnx::TypeProto type);

}  // namespace plugsmith::model

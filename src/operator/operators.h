// The operators that plugsmith knows beyond ONNX's: which answers to a node, and what types its outputs have.
#pragma once

#include <functional>
#include <memory>

#include "model/inference.h"
#include "operator/tuned.h"

namespace plugsmith::op {

class Operators final : public model::Inference {
 public:
  /// Gives null unless it answers to the node. If it does and finds the node malformed, that is an Error.
  using Spelling = std::function<std::unique_ptr<Tuned>(const onnx::NodeProto&)>;

  /// Gives the outputs' types of a node that no spelling answers to, or nothing.
  using ShapeRule =
      std::function<std::vector<onnx::TypeProto>(const onnx::NodeProto&, const std::vector<model::Type>&)>;

  // Each is asked before those that were added earlier.
  void add_spelling(Spelling spelling) { spellings_.insert(spellings_.begin(), std::move(spelling)); }
  void add_shape_rule(ShapeRule rule) { shape_rules_.insert(shape_rules_.begin(), std::move(rule)); }

  /// The first answer of a spelling.
  std::unique_ptr<Tuned> match(const onnx::NodeProto& node) const;

  std::vector<onnx::TypeProto> infer(const onnx::NodeProto& node,
                                     const std::vector<model::Type>& inputs) const override;
  void annotate(onnx::GraphProto& graph) const override;

 private:
  std::vector<Spelling> spellings_;
  std::vector<ShapeRule> shape_rules_;
};

/// mmcv's cummax and cummin give int64 indices in PyTorch, and int32 in mmcv's plugin. Where the model declares int32,
/// `annotate` gives the node this attribute, which holds that type.
constexpr const char* kIndexTypeAttribute = "plugsmith_index_type";

}  // namespace plugsmith::op

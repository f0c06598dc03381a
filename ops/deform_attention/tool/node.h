// What the tool needs to know of this folder's plugin, beyond its operator struct.
#pragma once

#include "deform_attention/op.h"
#include "operator/tuned.h"
#include "plan/pattern.h"

namespace plugsmith::deform_attention {

class AttentionNode final : public op::TunedAs<DeformAttention> {
 public:
  op::PluginType plugin() const override {
    return {DeformAttention::kName, DeformAttention::kVersion, "deform_attention", "DeformAttention"};
  }
  bool is_data(int input) const override { return input == op.weights_input(); }
  std::optional<std::string> adapt(const std::vector<model::Type>& inputs) override;
  std::optional<onnx::FunctionProto> definition(int opset, const std::vector<model::Type>& inputs) const override;
  std::vector<model::Extents> sample_extents(const std::vector<model::Type>& inputs) const override;
  std::vector<model::Array> sample(const std::vector<model::Type>& inputs, const op::Recipe& recipe,
                                   std::mt19937& random) const override;
  bool undefined_for(const std::vector<model::Array>& inputs) const override;
  std::vector<model::Array> reference(const std::vector<model::Array>& inputs) const override;
  bool judges_values() const override { return true; }
  std::optional<std::string> reject_values(const std::vector<model::Array>& inputs) const override;
};

/// The chain of standard nodes that exporters write for it. It is in pattern.cpp.
plan::Pattern exported_pattern();

}  // namespace plugsmith::deform_attention

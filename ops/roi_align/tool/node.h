// What the tool needs to know of RoiAlign, beyond its operator struct.
#pragma once

#include "operator/tuned.h"
#include "roi_align/op.h"

namespace plugsmith::roi_align {

class RoiAlignNode final : public op::TunedAs<RoiAlign> {
 public:
  /// ONNX's node without `coordinate_transformation_mode`, whose default changed in opset 16.
  bool follows_opset = false;

  op::PluginType plugin() const override { return {RoiAlign::kName, RoiAlign::kVersion, "roi_align", "RoiAlign"}; }
  void bind(const model::Site& site) override;
  std::optional<std::string> adapt(const std::vector<model::Type>& inputs) override;
  std::optional<onnx::FunctionProto> definition(int opset, const std::vector<model::Type>& inputs) const override;
  std::vector<model::Extents> sample_extents(const std::vector<model::Type>& inputs) const override;
  std::vector<model::Array> sample(const std::vector<model::Type>& inputs, const op::Recipe& recipe,
                                   std::mt19937& random) const override;
  bool undefined_for(const std::vector<model::Array>& inputs) const override;
  std::vector<model::Array> reference(const std::vector<model::Array>& inputs) const override;

  /// As in Detectron, where a box that is not aligned is at least one texel wide.
  void align(bool aligned);
};

}  // namespace plugsmith::roi_align

// The group-wise volume as the tool sees it, and as exporters write it in standard nodes.
#pragma once

#include "correlation/op.h"
#include "operator/tuned.h"
#include "plan/pattern.h"

namespace plugsmith::correlation {

class VolumeNode final : public op::TunedAs<GroupVolume> {
 public:
  op::PluginType plugin() const override {
    return {GroupVolume::kName, GroupVolume::kVersion, "correlation", "GroupVolume"};
  }
  std::optional<std::string> adapt(const std::vector<model::Type>& /*inputs*/) override { return std::nullopt; }
  std::optional<onnx::FunctionProto> definition(int opset, const std::vector<model::Type>& inputs) const override;
  std::vector<model::Extents> sample_extents(const std::vector<model::Type>& inputs) const override;
  std::vector<model::Array> sample(const std::vector<model::Type>& inputs, const op::Recipe& recipe,
                                   std::mt19937& random) const override;
  std::vector<model::Array> reference(const std::vector<model::Array>& inputs) const override;
};

/// One shifted product and one reduction for each disparity, under a Concat.
std::vector<plan::Pattern> volume_patterns();

}  // namespace plugsmith::correlation

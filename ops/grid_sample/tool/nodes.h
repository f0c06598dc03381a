// What the tool needs to know of this folder's two plugins, beyond their operator structs.
#pragma once

#include "grid_sample/op.h"
#include "operator/tuned.h"

namespace plugsmith::grid_sample {

class GridSampleNode final : public op::TunedAs<GridSample> {
 public:
  explicit GridSampleNode(const Options& options) { op.options = options; }

  op::PluginType plugin() const override {
    return {GridSample::kName, GridSample::kVersion, "grid_sample", "GridSample"};
  }
  std::vector<std::string> variants(const op::Boundary& boundary) const override;
  bool takes_channels(size_t /*position*/, int64_t channels, Format format) const override {
    return tensorrt::padded_channels(channels, format) % (kPacketBytes / sizeof(float)) == 0;
  }
  bool is_matched_by_compiler(const model::Site& site, bool is_channel_last) const override;
  std::optional<std::string> adapt(const std::vector<model::Type>& inputs) override;
  std::optional<onnx::FunctionProto> definition(int opset, const std::vector<model::Type>& inputs) const override;
  std::vector<model::Extents> sample_extents(const std::vector<model::Type>& inputs) const override;
  std::vector<model::Array> sample(const std::vector<model::Type>& inputs, const op::Recipe& recipe,
                                   std::mt19937& random) const override;
  bool undefined_for(const std::vector<model::Array>& inputs) const override;
  std::vector<model::Array> reference(const std::vector<model::Array>& inputs) const override;
};

class DenseWarpNode final : public op::TunedAs<DenseWarp> {
 public:
  op::PluginType plugin() const override { return {DenseWarp::kName, DenseWarp::kVersion, "grid_sample", "DenseWarp"}; }
  std::optional<std::string> adapt(const std::vector<model::Type>& inputs) override;
  std::string guess() const override;
  std::string caveat() const override { return guess() + "; compare the model's outputs with the original's"; }
  std::optional<onnx::FunctionProto> definition(int opset, const std::vector<model::Type>& inputs) const override;
  std::vector<model::Extents> sample_extents(const std::vector<model::Type>& inputs) const override;
  std::vector<model::Array> sample(const std::vector<model::Type>& inputs, const op::Recipe& recipe,
                                   std::mt19937& random) const override;
  bool undefined_for(const std::vector<model::Array>& inputs) const override;
  std::vector<model::Array> reference(const std::vector<model::Array>& inputs) const override;
};

}  // namespace plugsmith::grid_sample

// What the tool needs to know of this folder's two plugins, beyond their operator structs.
#pragma once

#include "deform_conv/op.h"
#include "operator/tuned.h"
#include "plan/registry.h"

namespace plugsmith::deform_conv {

class ConvolutionNode : public op::TunedAs<DeformConv> {
 public:
  /// Where a node has the plugin's inputs. The bias and the mask need not be there.
  struct Positions {
    int weights;
    int offsets;
    int bias;
    int mask;
  };

  ConvolutionNode(const onnx::NodeProto& node, const Positions& positions);

  op::PluginType plugin() const override {
    return {DeformConv::kName, DeformConv::kVersion, "deform_conv", "DeformConv"};
  }
  std::vector<int> operands() const override;
  bool takes_channels(size_t position, int64_t channels, Format format) const override {
    return position == DeformConv::kOffsets || Tuned::takes_channels(position, channels, format);
  }
  std::optional<std::string> adapt(const std::vector<model::Type>& inputs) override;
  std::optional<onnx::FunctionProto> definition(int opset, const std::vector<model::Type>& inputs) const override;
  std::vector<model::Extents> sample_extents(const std::vector<model::Type>& inputs) const override;
  std::vector<model::Array> sample(const std::vector<model::Type>& inputs, const op::Recipe& recipe,
                                   std::mt19937& random) const override;
  bool undefined_for(const std::vector<model::Array>& inputs) const override;
  bool is_chain() const override { return true; }  // Samples are rounded for the tensor cores.
  std::vector<model::Array> reference(const std::vector<model::Array>& inputs) const override;

  model::Extents kernel_shape;  ///< If the node states it

 private:
  Positions positions_;
  std::vector<bool> named_;  ///< For each of the node's inputs
};

class AggregationNode final : public op::TunedAs<DeformAggregate> {
 public:
  op::PluginType plugin() const override {
    return {DeformAggregate::kName, DeformAggregate::kVersion, "deform_conv", "DeformAggregate"};
  }
  std::optional<std::string> adapt(const std::vector<model::Type>& inputs) override;
  std::optional<onnx::FunctionProto> definition(int opset, const std::vector<model::Type>& inputs) const override;
  std::vector<model::Extents> sample_extents(const std::vector<model::Type>& inputs) const override;
  std::vector<model::Array> sample(const std::vector<model::Type>& inputs, const op::Recipe& recipe,
                                   std::mt19937& random) const override;
  bool undefined_for(const std::vector<model::Array>& inputs) const override;
  bool is_chain() const override { return true; }  // Its oracle is one, which rounds positions.
  std::vector<model::Array> reference(const std::vector<model::Array>& inputs) const override;

  int64_t channels = 0;  ///< If the node states them
};

/// A plan::Fusion.
bool fuse_neighbours(plan::Planning& planning, const plan::Examination& found);

}  // namespace plugsmith::deform_conv

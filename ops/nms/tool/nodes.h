// What the tool needs to know of this folder's plugins, beyond their operator structs.
#pragma once

#include "nms/op.h"
#include "operator/tuned.h"

namespace plugsmith::nms {

class NmsNode final : public op::TunedAs<Nms> {
 public:
  explicit NmsNode(onnx::NodeProto node) : node_(std::move(node)) {}

  op::PluginType plugin() const override { return {Nms::kName, Nms::kVersion, "nms", "Nms"}; }
  void bind(const model::Site& site) override;
  std::optional<std::string> adapt(const std::vector<model::Type>& inputs) override;
  std::optional<onnx::FunctionProto> definition(int opset, const std::vector<model::Type>& inputs) const override;
  std::vector<model::Extents> sample_extents(const std::vector<model::Type>& inputs) const override;
  std::vector<model::Array> sample(const std::vector<model::Type>& inputs, const op::Recipe& recipe,
                                   std::mt19937& random) const override;
  bool undefined_for(const std::vector<model::Array>& inputs) const override;
  std::vector<model::Array> reference(const std::vector<model::Array>& inputs) const override;

  std::optional<std::string> reject_types(const std::vector<model::Type>& inputs) const override {
    return Tuned::reject_types(present(inputs));
  }
  std::vector<onnx::TypeProto> infer(const std::vector<model::Type>& inputs) const override;
  bool is_data_dependent(const std::vector<model::Type>& /*inputs*/) const override {
    return op.listing != Listing::kPadded;
  }

 private:
  /// From the node's inputs, or the plugin's, to the plugin's.
  std::vector<model::Type> present(const std::vector<model::Type>& inputs) const;

  onnx::NodeProto node_;
};

class BatchedNmsNode final : public op::TunedAs<BatchedNms> {
 public:
  op::PluginType plugin() const override { return {BatchedNms::kName, BatchedNms::kVersion, "nms", "BatchedNms"}; }
  std::optional<std::string> adapt(const std::vector<model::Type>& inputs) override;
  std::optional<onnx::FunctionProto> definition(int /*opset*/,
                                                const std::vector<model::Type>& /*inputs*/) const override {
    return std::nullopt;
  }
  std::vector<model::Extents> sample_extents(const std::vector<model::Type>& inputs) const override;
  std::vector<model::Array> sample(const std::vector<model::Type>& inputs, const op::Recipe& recipe,
                                   std::mt19937& random) const override;
  bool undefined_for(const std::vector<model::Array>& /*inputs*/) const override { return false; }
  std::vector<model::Array> reference(const std::vector<model::Array>& inputs) const override;
};

class DetectNode final : public op::TunedAs<Detect> {
 public:
  op::PluginType plugin() const override { return {Detect::kName, Detect::kVersion, "nms", "Detect"}; }
  std::optional<std::string> adapt(const std::vector<model::Type>& inputs) override;
  std::optional<onnx::FunctionProto> definition(int /*opset*/,
                                                const std::vector<model::Type>& /*inputs*/) const override {
    return std::nullopt;
  }
  std::vector<model::Extents> sample_extents(const std::vector<model::Type>& inputs) const override;
  std::vector<model::Array> sample(const std::vector<model::Type>& inputs, const op::Recipe& recipe,
                                   std::mt19937& random) const override;

  /// In detect_reference.cpp
  std::vector<model::Array> reference(const std::vector<model::Array>& inputs) const override;
};

}  // namespace plugsmith::nms

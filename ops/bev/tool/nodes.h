// What the tool needs to know of this folder's three plugins, beyond their operator structs.
#pragma once

#include "bev/op.h"
#include "bev/tool/reference.h"
#include "operator/tuned.h"

namespace plugsmith::bev {

using Arrays = std::vector<model::Array>;
using Types = std::vector<model::Type>;
using Objection = std::optional<std::string>;

/// The numbers below `count`, in no order.
Integers shuffled_range(int64_t count, std::mt19937& random);

/// That the element `at` of the input `name` is not from 0 to `most`, if it is not.
Objection outside(const std::string& name, const model::Array& array, int64_t at, int64_t most);

template <class Op>
class IndexedNode : public op::TunedAs<Op> {
 public:
  Objection adapt(const Types& inputs) override {
    this->op.int64_inputs = 0;
    for (size_t input = 0; input < inputs.size(); ++input) {
      this->op.int64_inputs |= inputs[input].element() == onnx::TensorProto::INT64 ? 1 << input : 0;
    }
    return std::nullopt;
  }
  bool judges_values() const override { return true; }
};

class BevPoolNode final : public IndexedNode<BevPool> {
 public:
  op::PluginType plugin() const override { return {BevPool::kName, BevPool::kVersion, "bev", "BevPool"}; }
  std::optional<onnx::FunctionProto> definition(int opset, const Types& inputs) const override;
  std::vector<model::Extents> sample_extents(const Types& inputs) const override;
  Arrays sample(const Types& inputs, const op::Recipe& recipe, std::mt19937& random) const override;
  Objection reject_values(const Arrays& inputs) const override;
  bool undefined_for(const Arrays& inputs) const override;
  Arrays reference(const Arrays& inputs) const override;

 private:
  int64_t cells() const { return int64_t{op.height} * op.width; }
};

class BevSumNode final : public IndexedNode<BevSum> {
 public:
  op::PluginType plugin() const override { return {BevSum::kName, BevSum::kVersion, "bev", "BevSum"}; }
  std::optional<onnx::FunctionProto> definition(int opset, const Types& inputs) const override;
  std::vector<model::Extents> sample_extents(const Types& inputs) const override;
  Arrays sample(const Types& inputs, const op::Recipe& recipe, std::mt19937& random) const override;
  Objection reject_values(const Arrays& inputs) const override;
  bool undefined_for(const Arrays& inputs) const override;
  Arrays reference(const Arrays& inputs) const override;

 private:
  Integers grid() const { return {op.batch, op.depth, op.height, op.width}; }
  Points points_of(const Arrays& inputs) const;
};

class PillarScatterNode final : public IndexedNode<PillarScatter> {
 public:
  op::PluginType plugin() const override {
    return {PillarScatter::kName, PillarScatter::kVersion, "bev", "PillarScatter"};
  }
  std::optional<onnx::FunctionProto> definition(int opset, const Types& inputs) const override;
  std::vector<model::Extents> sample_extents(const Types& inputs) const override;
  Arrays sample(const Types& inputs, const op::Recipe& recipe, std::mt19937& random) const override;
  Objection reject_values(const Arrays& inputs) const override;
  bool undefined_for(const Arrays& inputs) const override;
  Arrays reference(const Arrays& inputs) const override;
};

}  // namespace plugsmith::bev

// A node as its spec reads it. To the rest of plugsmith, it is one more tuned operator.
#pragma once

#include "operator/tuned.h"
#include "plugsmith/user/operator.h"
#include "spec/spec.h"

namespace plugsmith::spec {

/// Its functions take inputs as the node has them or as the plugin does: with or without those that are absent, and in
/// the spec's types or their carriers.
class SpecNode final : public op::Tuned {
 public:
  /// An Error if the node's inputs, outputs or attributes disagree with the spec.
  SpecNode(std::shared_ptr<const Spec> spec, const onnx::NodeProto& node);

  const Spec& spec() const { return *spec_; }
  const Value& value(const Parameter& attribute) const { return values_[&attribute - spec_->attributes.data()]; }

  op::PluginType plugin() const override { return spec_->plugin_type(); }
  bool is_requested() const override { return true; }
  bool is_portable() const override { return false; }
  std::vector<Attribute> attributes() override;
  std::vector<Signature> signatures() const override;
  Status shapes(Shapes& shapes) const override;
  std::optional<std::string> adapt(const std::vector<model::Type>& /*inputs*/) override { return std::nullopt; }
  std::string caveat() const override { return caveat_; }
  std::optional<std::string> reject_types(const std::vector<model::Type>& inputs) const override;
  std::vector<onnx::TypeProto> infer(const std::vector<model::Type>& inputs) const override;
  bool is_data_dependent(const std::vector<model::Type>& /*inputs*/) const override { return !spec_->counts.empty(); }
  bool is_black_box() const override { return true; }
  bool judges_values() const override { return true; }
  std::string remedy() const override { return "correct the inputs, or the spec"; }
  std::optional<op::Script> script(const std::vector<model::Array>& inputs) const override;

  // In samples.cpp
  std::vector<model::Extents> sample_extents(const std::vector<model::Type>& inputs) const override;
  std::vector<model::Array> sample(const std::vector<model::Type>& inputs, const op::Recipe& recipe,
                                   std::mt19937& random) const override;
  std::optional<std::string> reject_values(const std::vector<model::Array>& inputs) const override;

  // Only a script knows what it computes.
  std::optional<onnx::FunctionProto> definition(int /*opset*/,
                                                const std::vector<model::Type>& /*inputs*/) const override {
    return std::nullopt;
  }
  std::vector<model::Array> reference(const std::vector<model::Array>& /*inputs*/) const override { return {}; }

 private:
  void read_attributes(const onnx::NodeProto& node);
  std::vector<model::Type> present(const std::vector<model::Type>& inputs) const;
  const Combination* find_combination(const std::vector<model::Element>& present) const;
  const Combination* find_combination(const std::vector<model::Type>& inputs) const;
  Dim evaluate(const Formula& formula, const std::vector<Shape>& inputs) const;
  Shape shape_of(const Tensor& tensor, const std::vector<Shape>& inputs) const;
  Status apply_rule(Shapes& shapes) const;

  std::vector<Shape> invent_shapes(const std::vector<model::Type>& inputs, const std::vector<int64_t>& extents) const;
  /// Nothing unless every tensor then has elements.
  std::optional<Shapes> shapes_for(const std::vector<model::Type>& inputs, const model::Extents& extents) const;
  std::pair<double, double> range_of(const Range& range, const std::vector<Shape>& inputs) const;

  std::shared_ptr<const Spec> spec_;
  UserOperator op_;
  std::vector<int> present_;  ///< The positions in the spec of the node's inputs
  std::vector<Value> values_;
  std::string caveat_;
};

}  // namespace plugsmith::spec

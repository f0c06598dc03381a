// The semantics of a node that an operator has read: one of ops/, or one of the user's specs.
#pragma once

#include "checks/semantics/semantics.h"

namespace plugsmith::checks {

/// Null if no operator answers to the node, or if that finds it malformed.
std::unique_ptr<op::Tuned> try_to_match(const op::Operators& operators, const onnx::NodeProto& node);

/// What the two have in common.
class OperatorSemantics : public Semantics {
 public:
  OperatorSemantics(onnx::FunctionProto function, std::unique_ptr<op::Tuned> tuned)
      : Semantics(std::move(function)), tuned_(std::move(tuned)) {}

  const op::Contract& contract() const override { return *tuned_; }
  std::vector<Variant> variants(const NodeContext& node) const override;
  Sample own_inputs(Sample inputs) const override;
  std::vector<Oracle> oracles(const Sample& own, Python& python, int64_t most_for_evaluator) const override;
  std::vector<Outputs> perturbed(const Sample& own, const std::string& oracle, int seed, Python& python) const override;
  bool may_force_wide_offsets() const override { return false; }
  std::string fingerprint() const override { return function_.node(0).SerializeAsString(); }

 protected:
  virtual Sample follow(const op::Recipe& recipe, const NodeContext& node) const;
  op::Recipe usual_recipe(const NodeContext& node, bool full_size) const;

  /// A real input with rounding errors, which `noise` scales from -1 to 1.
  virtual model::Array moved(const model::Array& input, bool is_first, const std::function<double()>& noise) const = 0;

  /// The node itself comes first, so that even plugsmith's reading of its attributes is checked.
  Forms forms(const Sample& own) const;

  std::unique_ptr<op::Tuned> tuned_;
};

/// A tuned operator makes up all its inputs, weights too, and has a reference in double precision.
class TunedSemantics : public OperatorSemantics {
 public:
  using OperatorSemantics::OperatorSemantics;

  std::optional<Sample> sample(const NodeContext& node, bool full_size) const override;
  std::optional<Sample> resample(const std::vector<Value>& inputs) const override;
  void check_indices(const std::vector<Value>& inputs, Python& python) const override;
  std::vector<Oracle> oracles(const Sample& own, Python& python, int64_t most_for_evaluator) const override;
  std::optional<Outputs> evaluate_mapped(const std::vector<Value>& inputs) const override;
  Tolerance tolerance(Tolerance given, bool is_variant) const override;
  bool has_trusted_shapes() const override { return true; }
  const onnx::FunctionProto* saved_form() const override { return &function_; }

 private:
  model::Array moved(const model::Array& input, bool is_first, const std::function<double()>& noise) const override;
};

/// A spec's operator is a black box. Its samples keep the model's extents and weights, and the spec's ranges.
class SpecSemantics : public OperatorSemantics {
 public:
  using OperatorSemantics::OperatorSemantics;

  std::optional<Sample> sample(const NodeContext& node, bool full_size) const override;
  std::vector<Variant> variants(const NodeContext& node) const override;
  std::vector<Oracle> oracles(const Sample& own, Python& python, int64_t most_for_evaluator) const override;
  std::string why_no_oracle() const override { return "its spec has no `reference`; give it one"; }
  Tolerance tolerance(Tolerance given, bool is_variant) const override;

 private:
  Sample follow(const op::Recipe& recipe, const NodeContext& node) const override;
  model::Array moved(const model::Array& input, bool is_first, const std::function<double()>& noise) const override;
};

}  // namespace plugsmith::checks

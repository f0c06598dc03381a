// The semantics of a generated plugin: those of its region.
#pragma once

#include "checks/semantics/semantics.h"
#include "compiler/region.h"

namespace plugsmith::checks {

/// A node by itself, as a region that declares inputs like these.
compiler::Region region_of(const onnx::NodeProto& node, const model::Opsets& opsets, const Sample& inputs);

class GeneratedSemantics final : public Semantics {
 public:
  /// `sizes` computes the plugin's shape inputs, if it has any, and must outlive this.
  explicit GeneratedSemantics(compiler::Region region, const onnx::FunctionProto* sizes = nullptr)
      : Semantics(region.function()), region_(std::move(region)), sizes_(sizes) {}

  const compiler::Region& region() const { return region_; }

  /// The plugin's inputs that follow the region's.
  Sample shape_inputs(const Sample& own, Python& python) const;

  // In cases/region_samples.cpp
  std::optional<Sample> sample(const NodeContext& node, bool full_size) const override;
  std::vector<Variant> variants(const NodeContext& node) const override;

  bool is_defined(const std::vector<Value>& inputs, Python& python) const override;
  void check_indices(const std::vector<Value>& inputs, Python& python) const override;
  Sample own_inputs(Sample inputs) const override;
  bool declares_inputs(const Sample& own) const override;
  bool declares_outputs(const Outputs& outputs) const override;
  std::vector<Oracle> oracles(const Sample& own, Python& python, int64_t most_for_evaluator) const override;
  std::optional<Oracle> random_oracle(const Sample& own, Python& python) const override;
  std::optional<Outputs> evaluate_mapped(const std::vector<Value>& inputs) const override;
  std::string why_no_oracle() const override;
  std::vector<Outputs> perturbed(const Sample& own, const std::string& oracle, int seed, Python& python) const override;
  bool has_trusted_shapes() const override { return true; }
  bool has_derived_inputs() const override { return sizes_ != nullptr; }

 private:
  compiler::Region region_;
  const onnx::FunctionProto* sizes_;
};

}  // namespace plugsmith::checks

// What a plugin node should compute, and how it is tried. Tuned, generated, spec and foreign plugins each implement
// this, and only the functions at the end know which a node is.
#pragma once

#include "checks/cases/samples.h"
#include "checks/compare.h"
#include "operator/operators.h"

namespace plugsmith::checks {

constexpr const char* kNoReference = "its values were not compared: give --expect or --reference";

/// `inputs` are those of the plugin node, and `own` those of the nodes that it stands for: see `own_inputs`. The
/// defaults claim to know nothing.
class Semantics {
 public:
  explicit Semantics(onnx::FunctionProto function = {}) : function_(std::move(function)) {}
  virtual ~Semantics() = default;

  const onnx::FunctionProto& function() const { return function_; }
  bool is_random() const;

  /// Its preconditions, and the part of its outputs that is specified.
  virtual const op::Contract& contract() const;

  /// A sample with the extents that the model declares and even ones elsewhere, or else with small and odd ones.
  virtual std::optional<Sample> sample(const NodeContext& node, bool full_size) const;
  virtual std::vector<Variant> variants(const NodeContext& /*node*/) const { return {}; }

  /// Valid inputs of the same shapes, in the place of made-up activations that the contract rejects.
  virtual std::optional<Sample> resample(const std::vector<Value>& /*inputs*/) const { return std::nullopt; }

  /// Whether ONNX defines a result for these inputs.
  virtual bool is_defined(const std::vector<Value>& /*inputs*/, Python& /*python*/) const { return true; }

  /// An Error that names the node, if the user's inputs give it an index out of range.
  virtual void check_indices(const std::vector<Value>& /*inputs*/, Python& /*python*/) const {}

  /// Undoes what the plugin's boundary does to its inputs.
  virtual Sample own_inputs(Sample inputs) const { return inputs; }

  /// Whether arrays have the shapes that the model declares, which may say more than follows from the nodes.
  virtual bool declares_inputs(const Sample& /*own*/) const { return true; }
  virtual bool declares_outputs(const Outputs& /*outputs*/) const { return true; }

  /// Its oracles in order of preference, the independent ones first. The arguments must outlive the result.
  virtual std::vector<Oracle> oracles(const Sample& own, Python& python, int64_t most_for_evaluator) const = 0;

  /// What the oracle of that name gives.
  std::optional<Outputs> ask(const std::string& oracle, const Sample& own, Python& python) const;

  /// An oracle that draws afresh at each call, if the plugin is random and that can be compared.
  virtual std::optional<Oracle> random_oracle(const Sample& /*own*/, Python& /*python*/) const { return std::nullopt; }

  /// What ONNX Runtime gives for inputs of which some are mapped, if it can say without a copy of those.
  virtual std::optional<Outputs> evaluate_mapped(const std::vector<Value>& /*inputs*/) const { return std::nullopt; }

  /// Whether --expect or --reference goes before its oracles.
  virtual bool defers_to_user() const { return false; }

  /// What to tell the user if no oracle answers.
  virtual std::string why_no_oracle() const { return kNoReference; }

  /// The user's tolerance, with the defaults that suit this plugin.
  virtual Tolerance tolerance(Tolerance given, bool is_variant) const;

  /// What the oracle of that name gives with rounding errors that depend on `seed`. Of several results, the one
  /// nearest to the exact counts. An output without a type gets no allowance.
  virtual std::vector<Outputs> perturbed(const Sample& /*own*/, const std::string& /*oracle*/, int /*seed*/,
                                         Python& /*python*/) const {
    return {};
  }

  /// Whether plugsmith wrote the plugin's shape rule. Any other is compared with the oracle's shapes before it runs.
  virtual bool has_trusted_shapes() const { return false; }

  /// Whether the plugin may have a version for 64-bit offsets that the checks can force.
  virtual bool may_force_wide_offsets() const { return true; }

  /// Whether the values of some inputs follow from the shapes of others, which therefore cannot be rescaled alone.
  virtual bool has_derived_inputs() const { return false; }

  /// What the checks depend on, beyond the plugin node's type and attributes.
  virtual std::string fingerprint() const { return ""; }

  /// What `saved_semantics` needs in order to know the contract again. Null if it cannot.
  virtual const onnx::FunctionProto* saved_form() const { return nullptr; }

 protected:
  onnx::FunctionProto function_;  ///< The nodes that the plugin node stands for, if they are known
};

/// The nodes that plugsmith replaced, by the name of the plugin node. The model must outlive it.
class Originals {
 public:
  explicit Originals(const onnx::ModelProto& originals);

  /// Null if it lacks the node.
  const onnx::FunctionProto* find(const onnx::NodeProto& node) const;

  /// Null if it lacks the node, or if no operator answers to what that replaced.
  std::unique_ptr<Semantics> semantics(const model::Site& site, const op::Operators& operators) const;

 private:
  std::map<std::string, const onnx::FunctionProto*> functions_;
  std::map<std::string, const onnx::FunctionProto*> sizes_;
};

/// The semantics of a function's only node, as `tuned` has read it.
std::unique_ptr<Semantics> operator_semantics(onnx::FunctionProto function, std::unique_ptr<op::Tuned> tuned);

/// The semantics of a node for somebody else's plugin. The node and the model must outlive the result.
std::unique_ptr<Semantics> foreign_semantics(const onnx::NodeProto& node, const model::Site& site,
                                             const onnx::ModelProto& model, const op::Operators& operators);

/// The semantics of a saved case, from its `saved_form` or an empty function. The case brings its own oracle.
std::unique_ptr<Semantics> saved_semantics(const onnx::FunctionProto& form, const op::Operators& operators);

}  // namespace plugsmith::checks

#include "checks/semantics/semantics.h"

#include "checks/oracle/references.h"
#include "checks/semantics/generated.h"
#include "checks/semantics/tuned.h"
#include "model/definitions.h"

namespace plugsmith::checks {
namespace {

bool rounds_to_integers(const onnx::NodeProto& node) {
  return node.op_type().ends_with("QuantizeLinear") || node.op_type().starts_with("QLinear") ||
         node.op_type() == "Resize";
}

/// A node that no operator answers to. ONNX Runtime or a function of its model may still compute it.
class UnknownSemantics : public Semantics {
 public:
  UnknownSemantics(const onnx::ModelProto& model, const onnx::NodeProto& node) : model_(model), node_(node) {}

  std::vector<Oracle> oracles(const Sample& own, Python& python, int64_t /*most_for_evaluator*/) const override {
    return {{"the node's own definition", [&] { return evaluate_node(model_, node_, own, python); }}};
  }
  bool defers_to_user() const override { return true; }

 private:
  const onnx::ModelProto& model_;
  const onnx::NodeProto& node_;
};

/// Somebody else's plugin for an operator that plugsmith knows. It may take only the inputs that its model declares.
template <class Known>
class ForeignSemantics final : public Known {
 public:
  using Known::Known;

  std::optional<Sample> sample(const NodeContext& node, bool full_size) const override {
    return full_size ? node.declared_sample() : std::nullopt;
  }
  std::vector<Variant> variants(const NodeContext& /*node*/) const override { return {}; }
  std::optional<Sample> resample(const std::vector<Value>& /*inputs*/) const override { return std::nullopt; }
  bool defers_to_user() const override { return true; }
  Tolerance tolerance(Tolerance given, bool is_variant) const override {
    given = Known::tolerance(given, is_variant);
    given.is_chain |= this->function_.node(0).domain() != model::kPluginDomain;
    return given;
  }
};

}  // namespace

bool Semantics::is_random() const { return std::ranges::any_of(function_.node(), model::is_random); }

const op::Contract& Semantics::contract() const {
  static const op::Contract none;
  return none;
}

std::optional<Sample> Semantics::sample(const NodeContext& node, bool full_size) const {
  return full_size ? node.declared_sample() : std::nullopt;
}

Tolerance Semantics::tolerance(Tolerance given, bool /*is_variant*/) const {
  given.rounds = std::ranges::any_of(function_.node(), rounds_to_integers);
  return given;
}

std::optional<Outputs> Semantics::ask(const std::string& oracle, const Sample& own, Python& python) const {
  const std::vector<Oracle> all = oracles(own, python, kMostElementsForEvaluator);
  const auto found = std::ranges::find(all, oracle, &Oracle::name);
  try {
    return found != all.end() ? found->outputs() : std::nullopt;
  } catch (const runtime::ScriptError&) {
    return std::nullopt;  // The values may have left its domain.
  }
}

Originals::Originals(const onnx::ModelProto& originals) {
  for (const onnx::FunctionProto& function : originals.functions()) {
    (function.domain() == model::kPluginDomain ? functions_ : sizes_).emplace(function.name(), &function);
  }
}

const onnx::FunctionProto* Originals::find(const onnx::NodeProto& node) const {
  const auto found = functions_.find(node.name());
  return node.domain() == model::kPluginDomain && found != functions_.end() ? found->second : nullptr;
}

std::unique_ptr<Semantics> Originals::semantics(const model::Site& site, const op::Operators& operators) const {
  const onnx::FunctionProto* function = find(*site.node);
  if (function == nullptr) {
    return nullptr;
  }
  if (compiler::Region::is_stored(*function)) {
    const auto sizes = sizes_.find(function->name());
    return std::make_unique<GeneratedSemantics>(compiler::Region::read(*function),
                                                sizes != sizes_.end() ? sizes->second : nullptr);
  }
  std::unique_ptr<op::Tuned> tuned = operators.match(function->node().at(0));
  if (tuned == nullptr) {
    return nullptr;
  }
  tuned->bind(site);
  return operator_semantics(*function, std::move(tuned));
}

std::unique_ptr<Semantics> operator_semantics(onnx::FunctionProto function, std::unique_ptr<op::Tuned> tuned) {
  if (tuned->is_black_box()) {
    return std::make_unique<SpecSemantics>(std::move(function), std::move(tuned));
  }
  return std::make_unique<TunedSemantics>(std::move(function), std::move(tuned));
}

std::unique_ptr<Semantics> foreign_semantics(const onnx::NodeProto& node, const model::Site& site,
                                             const onnx::ModelProto& model, const op::Operators& operators) {
  onnx::FunctionProto function;
  *function.add_node() = without_plugin_attributes(node);
  *function.mutable_input() = node.input();
  *function.mutable_output() = node.output();
  *function.mutable_opset_import() = model.opset_import();
  std::unique_ptr<op::Tuned> tuned = try_to_match(operators, function.node(0));
  if (tuned == nullptr) {
    return std::make_unique<UnknownSemantics>(model, node);
  }
  tuned->bind(site);
  if (tuned->is_black_box()) {
    return std::make_unique<ForeignSemantics<SpecSemantics>>(std::move(function), std::move(tuned));
  }
  return std::make_unique<ForeignSemantics<TunedSemantics>>(std::move(function), std::move(tuned));
}

std::unique_ptr<Semantics> saved_semantics(const onnx::FunctionProto& form, const op::Operators& operators) {
  if (auto tuned = form.node().empty() ? nullptr : operators.match(form.node(0))) {
    return operator_semantics(form, std::move(tuned));
  }
  return std::make_unique<UnknownSemantics>(onnx::ModelProto::default_instance(), onnx::NodeProto::default_instance());
}

}  // namespace plugsmith::checks

#include "checks/whole_model/stand_ins.h"

#include "checks/oracle/references.h"
#include "checks/semantics/generated.h"
#include "checks/semantics/tuned.h"
#include "compiler/compile.h"
#include "model/definitions.h"
#include "runtime/runner.h"

namespace plugsmith::checks {
namespace {

/// Null unless an operator takes the node's inputs and knows what it means.
std::unique_ptr<Semantics> semantics_by_spelling(const model::Site& site, const op::Operators& operators) {
  const onnx::NodeProto& node = *site.node;
  std::unique_ptr<op::Tuned> tuned = try_to_match(operators, node);
  const bool has_gap = std::ranges::count(node.input(), "") > 0;  // A reference counts the inputs that are left out.
  if (tuned == nullptr || !tuned->guess().empty() || (has_gap && model::find_schema(node, site.opset) != nullptr)) {
    return nullptr;
  }
  try {
    tuned->bind(site);
    if (tuned->adapt(site.input_types()) || tuned->reject_types(site.input_types())) {
      return nullptr;
    }
  } catch (const Error&) {
    return nullptr;
  }
  return operator_semantics(model::as_function(without_plugin_attributes(node), *site.scope->opsets), std::move(tuned));
}

bool is_lowered_vendor_node(const onnx::NodeProto& node) {
  constexpr int kAnyOpset = INT32_MAX;
  return model::find_schema(node, kAnyOpset) == nullptr && compiler::knows(node, kAnyOpset);
}

}  // namespace

bool may_have_stand_in(const onnx::NodeProto& node, const op::Operators& operators) {
  return node.domain() == model::kPluginDomain || try_to_match(operators, node) != nullptr ||
         is_lowered_vendor_node(node);
}

StandIns::StandIns(model::Model& model, const op::Operators& operators, const onnx::ModelProto& originals,
                   const std::function<bool(const onnx::NodeProto&)>& is_excluded, Python& python,
                   runtime::Engine engine)
    : python_(python), engine_(engine), graph_(model, operators) {
  const Originals stored(originals);
  for (size_t index = 0; index < graph_.size(); ++index) {
    const onnx::NodeProto& node = graph_.node(index);
    const bool is_stored = stored.find(node) != nullptr;
    if (!is_stored && (is_excluded(node) || !may_have_stand_in(node, operators))) {
      continue;
    }
    const model::Site& site = graph_.sites()[index];
    auto semantics = is_stored ? stored.semantics(site, operators) : semantics_by_spelling(site, operators);
    if (semantics != nullptr || is_lowered_vendor_node(node)) {
      entries_.emplace(runtime::identity_of(node), Entry{&site, std::move(semantics)});
    }
  }
}

Outputs StandIns::evaluate(const Semantics& semantics, const std::vector<Value>& inputs) const {
  if (any_mapped(inputs)) {  // The other oracles would copy the weight.
    std::optional<Outputs> outputs = semantics.evaluate_mapped(inputs);
    if (!outputs) {
      throw Error("its reference needs a copy of a very large weight, which only `plugsmith check` makes");
    }
    return std::move(*outputs);
  }
  if (const auto objection = objection_to(semantics.contract(), inputs)) {
    throw Error("{}", *objection);
  }
  const Sample own = semantics.own_inputs(on_host(inputs));
  std::vector<Oracle> oracles = semantics.oracles(own, python_, kMostElementsForEvaluator);
  if (engine_ == runtime::Engine::kReferenceEvaluator) {
    std::stable_partition(oracles.begin(), oracles.end(),
                          [](const Oracle& oracle) { return oracle.name == kEvaluator; });
  }
  std::optional<Outputs> outputs = first_answer(oracles);
  if (!outputs) {
    throw Error("{}", semantics.why_no_oracle());
  }
  return std::move(*outputs);
}

std::vector<Value> StandIns::run(const onnx::NodeProto& node, const std::vector<Value>& inputs) {
  const auto& [site, semantics] = entries_.at(runtime::identity_of(node));
  Outputs results;
  try {
    results =
        semantics != nullptr
            ? evaluate(*semantics, inputs)
            : evaluate(GeneratedSemantics(region_of(node, *site->scope->opsets, without_mapped_bytes(inputs))), inputs);
  } catch (const runtime::ScriptError&) {
    throw;
  } catch (const Error& error) {
    throw model::error_at(node, "{}", error.what());
  }

  // References compute in wider types. What a plugin node has beyond their outputs, no other node reads.
  results.resize(node.output_size());
  std::vector<Value> outputs;
  for (int index = 0; index < node.output_size(); ++index) {
    model::Array& result = results[index];
    model::Element element = site->output(index).type.element();
    if (element == onnx::TensorProto::UNDEFINED && result.element == onnx::TensorProto::DOUBLE) {
      element = inputs.at(0).element();
    }
    const bool is_typed = element != onnx::TensorProto::UNDEFINED && result.element != onnx::TensorProto::UNDEFINED;
    outputs.emplace_back(is_typed ? result.converted(element) : std::move(result));
  }
  return outputs;
}

}  // namespace plugsmith::checks

#include "plan/precision/masks.h"

#include "model/weights.h"
#include "plan/rewrites/round.h"

namespace plugsmith::plan {
namespace {

constexpr double kMasked = -10000;  // Its exponential is 0 in every type.
constexpr double kLowestFloat16 = -65504;

/// Whether all that follows from the node's result ends in a Softmax, or in a test of the mask itself.
bool reaches_only_softmax(const model::Scope& scope, size_t first) {
  std::set<size_t> seen;
  for (std::vector<size_t> pending = {first}; !pending.empty();) {
    const model::Site& site = scope.site(pending.back());
    const bool is_new = seen.insert(pending.back()).second;
    pending.pop_back();
    const bool ends = model::is_standard(*site.node, "Equal Shape Softmax") ||
                      (model::is_standard(*site.node, "Cast") && site.output(0).type.element() == Proto::BOOL);
    if (!is_new || ends) {
      continue;
    }
    if ((!only_moves(*site.node) &&
         !model::is_standard(*site.node, "Add Cast Concat ConstantOfShape Max Mul ScatterND Trilu Where")) ||
        site.node->output_size() != 1 || scope.is_output(site.node->output(0))) {
      return false;
    }
    std::ranges::copy(scope.readers(site.node->output(0)), std::back_inserter(pending));
  }
  return true;
}

/// Nothing if it has no value to raise.
std::optional<model::Array> softened(model::Array values) {
  bool has_changed = false;
  for (int64_t index = 0; values.element == Proto::FLOAT && index < values.size(); ++index) {
    if (values.get(index) <= kLowestFloat16 / 2 && std::isfinite(values.get(index))) {
      values.set(index, kMasked);
      has_changed = true;
    }
  }
  return has_changed ? std::optional(std::move(values)) : std::nullopt;
}

}  // namespace

void soften_masks(Planning& planning) {
  const Diagnoses none;
  Round round(planning, none);
  const model::Scope& scope = round.graph.scopes().front();
  Writer writer(round.graph.tensor_names, "mask", model::opset_of(*scope.opsets, ""));
  std::map<std::string, Value> softer;
  for (const size_t index : scope.sites) {
    const model::Site& site = round.site(index);
    if (site.node->input().empty() || model::is_one_of(*site.node, "Conv Gemm MatMul") ||
        !reaches_only_softmax(scope, index)) {
      continue;
    }
    const onnx::AttributeProto* fill =
        model::is_standard(*site.node, "ConstantOfShape") ? model::find_attribute(*site.node, "value") : nullptr;
    if (const auto value = fill != nullptr ? softened(round.constants.read(fill->t())) : std::nullopt) {
      *round.graph.edit(index).mutable_attribute(0)->mutable_t() = model::tensor_of(*value);
      round.cure(index, "");
    }
    for (int input = 0; input < site.node->input_size(); ++input) {
      const bool is_constant = site.input(input).is_constant && round.constants.of_input(index, input);
      if (const auto values = is_constant ? softened(*round.constants.of_input(index, input)) : std::nullopt) {
        const std::string& name = site.node->input(input);
        softer[name] = softer.contains(name) ? softer[name] : writer.constant(*values);
        round.graph.may_drop(name);
        round.graph.edit(index).set_input(input, softer[name].name);
        round.graph.add(index, writer);
        round.cure(index, "");
      }
    }
  }
  if (round.has_changed()) {
    round.finish();
  }
}

}  // namespace plugsmith::plan

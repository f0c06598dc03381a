#include "plan/invalid.h"

#include <onnx/defs/schema.h>

#include "base/text.h"
#include "model/definitions.h"

namespace plugsmith::plan {
namespace {

/// Where ONNX's inference refuses one of these, shapes or axes do not fit. For others, it is stricter than runtimes.
constexpr std::string_view kStrictOperators =
    "Add And ArgMax ArgMin Concat Div Equal Expand Flatten Gather Gemm Greater GreaterOrEqual Less LessOrEqual MatMul "
    "Max Mean Min Mod Mul Or Pow ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Reshape Softmax Split Squeeze Sub "
    "Sum Transpose Unsqueeze Where Xor";

std::string fault_of(const model::Site& site, const onnx::OpSchema& schema) {
  for (const auto& [name, attribute] : schema.attributes()) {
    if (attribute.required && model::find_attribute(*site.node, name) == nullptr && site.node->attribute().empty()) {
      return fmt::format("{} needs the attribute {}", site.node->op_type(), name);
    }
  }
  if (const std::vector<int> inputs = mixed_inputs(site); !inputs.empty()) {
    return describe_mixture(site, inputs);
  }
  const auto is_typed = [&](const std::string& name) {
    return name.empty() || site.scope->find(name).type.element() != onnx::TensorProto::UNDEFINED;
  };
  constexpr std::string_view kPrefix = "[ShapeInferenceError] ";
  if (!site.error.starts_with(kPrefix) || site.in_subgraph() || !model::is_one_of(*site.node, kStrictOperators) ||
      !std::ranges::all_of(site.node->input(), is_typed)) {
    return "";
  }
  std::vector<std::string> shapes;
  for (const model::Type& type : site.input_types()) {
    shapes.push_back(model::text_of(type.extents()));
  }
  return fmt::format("for inputs of {}, ONNX says {}", fmt::join(shapes, " and "),
                     quote(site.error.substr(kPrefix.size())));
}

}  // namespace

std::vector<int> mixed_inputs(const model::Site& site) {
  const onnx::OpSchema* schema =
      model::is_standard(site.node->domain()) ? model::find_schema(*site.node, site.opset) : nullptr;
  if (schema == nullptr || schema->inputs().empty()) {
    return {};
  }
  std::map<std::string, std::vector<int>> by_constraint;
  for (int input = 0; input < site.node->input_size(); ++input) {
    const auto& formal = schema->inputs()[std::min<size_t>(input, schema->inputs().size() - 1)];
    const bool is_free = formal.GetOption() == onnx::OpSchema::Variadic ? !formal.GetIsHomogeneous()
                                                                        : input >= std::ssize(schema->inputs());
    const bool is_parameter = formal.GetTypeStr().find('(') == std::string::npos;  // Not as in "tensor(int64)"
    if (!is_free && is_parameter && site.input(input).type.element() != onnx::TensorProto::UNDEFINED) {
      by_constraint[formal.GetTypeStr()].push_back(input);
    }
  }
  for (const auto& [constraint, inputs] : by_constraint) {
    const model::Element first = site.input(inputs[0]).type.element();
    if (std::ranges::any_of(inputs, [&](int input) { return site.input(input).type.element() != first; })) {
      return inputs;
    }
  }
  return {};
}

std::string describe_mixture(const model::Site& site, const std::vector<int>& inputs) {
  std::set<std::string> names;
  for (const int input : inputs) {
    names.insert(model::name_of(site.input(input).type.element()));
  }
  return fmt::format("inputs that must have one type are {}", fmt::join(names, " and "));
}

void add_invalid_nodes(const model::Graph& graph, Diagnoses& diagnoses) {
  for (size_t index = 0; index < graph.size(); ++index) {
    const model::Site& site = graph.sites()[index];
    const bool is_served = diagnoses.contains(index) && diagnoses.at(index).remedy != Remedy::kNone;
    const onnx::OpSchema* schema =
        model::is_standard(site.node->domain()) && !is_served ? model::find_schema(*site.node, site.opset) : nullptr;
    if (const std::string fault = schema != nullptr ? fault_of(site, *schema) : ""; !fault.empty()) {
      Diagnosis& diagnosis = diagnoses[index] = diagnosis_of(site);
      diagnosis.problem = {target::Verdict::kRefused, kInvalid + fault, target::kNever};
      diagnosis.is_invalid = true;
      diagnosis.advice = "nothing says what it should compute; export the model again, or undo the edit that broke it";
    }
  }
}

}  // namespace plugsmith::plan

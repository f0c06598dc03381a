#include "model/definitions.h"

#include <onnx/defs/schema.h>

#include "base/text.h"
#include "model/node.h"

namespace plugsmith::model {
namespace {

/// The latest of a function's versions that the opset allows, or else its first: some were only written later.
int body_version(const std::vector<int>& versions, int opset) {
  const auto later = std::upper_bound(versions.begin(), versions.end(), opset);
  return later == versions.begin() ? *later : *(later - 1);
}

void bind_attributes(const onnx::NodeProto& call, const onnx::OpSchema& schema, onnx::NodeProto& node) {
  auto& attributes = *node.mutable_attribute();
  for (auto attribute = attributes.begin(); attribute != attributes.end();) {
    if (const std::string source = attribute->ref_attr_name(); !source.empty()) {
      const onnx::AttributeProto* given = find_attribute(call, source);
      const std::string name = attribute->name();
      *attribute = given != nullptr ? *given : schema.attributes().at(source).default_value;
      attribute->set_name(name);
    }
    attribute = attribute->has_type() ? attribute + 1 : attributes.erase(attribute);
  }
}

/// ONNX copies a graph attribute's names into a text that it parses, where only identifiers will do.
onnx::NodeProto with_plain_names(onnx::NodeProto node) {
  for (onnx::GraphProto* graph : subgraphs_of(node)) {
    std::map<std::string, size_t> numbers;
    const auto rename = [&](std::string& name) {
      name = name.empty() ? "" : fmt::format("inner{}", numbers.try_emplace(name, numbers.size()).first->second);
    };
    for (auto* values : {graph->mutable_input(), graph->mutable_output(), graph->mutable_value_info()}) {
      for (onnx::ValueInfoProto& value : *values) {
        rename(*value.mutable_name());
      }
    }
    for (onnx::TensorProto& tensor : *graph->mutable_initializer()) {
      rename(*tensor.mutable_name());
    }
    for (onnx::NodeProto& inner : *graph->mutable_node()) {
      for (std::string& name : *inner.mutable_input()) {
        rename(name);
      }
      for (std::string& name : *inner.mutable_output()) {
        rename(name);
      }
    }
  }
  return node;
}

}  // namespace

const onnx::OpSchema* find_schema(const onnx::NodeProto& node, int opset) {
  return onnx::OpSchemaRegistry::Schema(node.op_type(), opset, is_standard(node.domain()) ? "" : node.domain());
}

bool has_definition(const onnx::NodeProto& node, int opset) {
  const onnx::OpSchema* schema = find_schema(node, opset);
  return schema != nullptr && (schema->HasFunction() || schema->HasContextDependentFunction());
}

std::optional<onnx::FunctionProto> definition_of(const onnx::NodeProto& node, int opset,
                                                 const std::vector<onnx::TypeProto>& inputs) {
  if (!has_definition(node, opset)) {
    return std::nullopt;
  }
  const onnx::OpSchema& schema = *find_schema(node, opset);
  const onnx::NodeProto plain = with_plain_names(node);
  onnx::FunctionProto body;
  try {
    if (!schema.HasContextDependentFunction()) {
      body = *schema.GetFunction(body_version(schema.function_opset_versions(), opset));
    } else if (!schema.BuildContextDependentFunction(
                   onnx::FunctionBodyBuildContextImpl(plain, inputs), body,
                   body_version(schema.context_dependent_function_opset_versions(), opset))) {
      throw Error("it needs fixed extents, or other inputs or attributes");
    }
  } catch (const std::exception& error) {
    throw Error("ONNX's definition of {} does not apply ({}); check the export", node.op_type(), escape(error.what()));
  }
  for_each_node(*body.mutable_node(), [&](onnx::NodeProto& inner) { bind_attributes(node, schema, inner); });
  return body;
}

bool is_random(const onnx::NodeProto& node) {
  return node.op_type().starts_with("Random") || is_standard(node, "Bernoulli") || is_standard(node, "Multinomial") ||
         (is_standard(node, "Dropout") && has_input(node, 2));
}

bool reads_only_shape(const onnx::NodeProto& node) { return is_standard(node, "Shape") || is_standard(node, "Size"); }

bool is_data_dependent(const onnx::NodeProto& node) {
  return is_standard(node, "NonZero") || is_standard(node, "Unique") || is_standard(node, "Compress");
}

bool is_shape_operand(const onnx::NodeProto& node, int input) {
  static const std::map<std::string, std::string_view> operands = {
      {"AffineGrid", "1"},       {"BlackmanWindow", "0"}, {"CenterCropPad", "1"}, {"Col2Im", "12"},
      {"ConstantOfShape", "0"},  {"CumProd", "1"},        {"CumSum", "1"},        {"DFT", "12"},
      {"Expand", "1"},           {"HammingWindow", "0"},  {"HannWindow", "0"},    {"MaxUnpool", "2"},
      {"MelWeightMatrix", "01"}, {"OneHot", "1"},         {"Pad", "13"},          {"Range", "012"},
      {"Reshape", "1"},          {"Resize", "123"},       {"Slice", "1234"},      {"Split", "1"},
      {"Squeeze", "1"},          {"STFT", "13"},          {"Tile", "1"},          {"TopK", "1"},
      {"Unsqueeze", "1"},        {"Upsample", "1"}};
  const auto found = operands.find(node.op_type());
  return (node.op_type().starts_with("Reduce") && input == 1) ||
         (found != operands.end() && input < 10 &&
          found->second.find(static_cast<char>('0' + input)) != std::string::npos);
}

}  // namespace plugsmith::model

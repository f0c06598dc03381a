#include "runtime/narrowing.h"

#include "model/definitions.h"
#include "model/functions.h"
#include "model/graph.h"
#include "model/weights.h"

namespace plugsmith::runtime {
namespace {

using Proto = onnx::TensorProto;

model::Element element_on(const target::Target& target, model::Element element) {
  if (element == Proto::DOUBLE) {
    return Proto::FLOAT;
  }
  return element == Proto::INT64 && !target.has_int64() ? Proto::INT32 : element;
}

/// Says whether a value was outside int32.
bool clamp_to_int32(Proto& tensor, const fs::path& model_path) {
  if (tensor.data_type() != Proto::INT64) {
    return false;
  }
  const std::vector<int64_t> values = model::read_tensor(tensor, model_path).integers();
  std::vector<int64_t> clamped = values;
  for (int64_t& value : clamped) {
    value = std::clamp<int64_t>(value, INT32_MIN, INT32_MAX);
  }
  if (clamped != values) {
    tensor = model::tensor_of(model::integer_array(model::extents_of(tensor), clamped), tensor.name());
  }
  return clamped != values;
}

bool clamp_constants(onnx::GraphProto& graph, const fs::path& model_path) {
  bool changed = false;
  for (Proto& initializer : *graph.mutable_initializer()) {
    changed |= clamp_to_int32(initializer, model_path);
  }
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      changed |= attribute.has_t() && clamp_to_int32(*attribute.mutable_t(), model_path);
    }
    for (onnx::GraphProto* body : model::subgraphs_of(node)) {
      changed |= clamp_constants(*body, model_path);
    }
  }
  return changed;
}

/// Extents fit in int32, and constants are clamped already.
bool needs_narrowing(const model::Scope::Tensor& tensor, const target::Target& target) {
  const model::Element element = tensor.type.element();
  const bool is_extent = tensor.producer != nullptr && model::reads_only_shape(*tensor.producer);
  return element_on(target, element) != element && !(element == Proto::INT64 && (tensor.is_constant || is_extent));
}

}  // namespace

bool narrow(model::Model& model, const model::Inference& inference, const target::Target& target) {
  std::set<std::string> functions;
  for (const onnx::FunctionProto& function : model.proto.functions()) {
    if (function.domain() != model::kPluginDomain) {
      functions.insert(model::function_id(function));
    }
  }
  model::inline_functions(model.proto, functions);
  model::Graph graph(model, inference);
  bool changed = false;
  for (size_t index = 0; index < graph.sites().size(); ++index) {
    const model::Site& site = graph.sites()[index];
    for (int input = 0; input < site.node->input_size() && !model::reads_only_shape(*site.node); ++input) {
      if (needs_narrowing(site.input(input), target)) {
        const model::Element element = site.input(input).type.element();
        const std::string narrow = graph.add_cast(index, site.node->input(input), element_on(target, element));
        graph.edit(index).set_input(input, graph.add_cast(index, narrow, element));
        changed = true;
      }
    }
  }
  graph.commit();
  return (!target.has_int64() && clamp_constants(*model.proto.mutable_graph(), model.path)) || changed;
}

model::Array narrowed(model::Array output, const target::Target& target) {
  if (output.element == Proto::DOUBLE) {
    return output.converted(Proto::FLOAT).converted(Proto::DOUBLE);
  }
  if (element_on(target, output.element) == output.element) {
    return output;
  }
  std::vector<int64_t> values = output.integers();
  for (int64_t& value : values) {
    value = static_cast<int32_t>(value);
  }
  return model::integer_array(output.extents, values);
}

}  // namespace plugsmith::runtime

#include "model/inference.h"

#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

#include "base/text.h"
#include "model/functions.h"
#include "model/node.h"
#include "model/tuned.h"
#include "model/vendor_shapes.h"

namespace plugsmith::model {
namespace {

std::vector<onnx::TypeProto> infer_foreign(const onnx::NodeProto& node, const std::vector<Type>& inputs) {
  try {
    const auto tuned = match_tuned(node);
    return tuned != nullptr ? tuned->infer(inputs) : infer_vendor_node(node, inputs);
  } catch (const Error&) {
    return {};  // `scan` reports a malformed node, with all the others.
  }
}

void infer_foreign_outputs(onnx::InferenceContext& context) {
  std::vector<Type> inputs;
  for (size_t index = 0; index < context.getNumInputs(); ++index) {
    inputs.emplace_back(context.getInputType(index));
  }
  const auto outputs =
      infer_foreign(*dynamic_cast<onnx::shape_inference::InferenceContextImpl&>(context).node_, inputs);
  for (size_t index = 0; index < std::min(outputs.size(), context.getNumOutputs()); ++index) {
    *context.getOutputType(index) = outputs[index];
  }
}

/// ONNX's schemas, and one more that stands for every other node that is not a call of a local function.
class Schemas final : public onnx::ISchemaRegistry {
 public:
  explicit Schemas(const onnx::ModelProto& model) {
    foreign_.TypeAndShapeInferenceFunction(infer_foreign_outputs);
    for (const auto& function : model.functions()) {
      if (function.domain() != kPluginDomain) {
        functions_.insert(function_id(function));
      }
    }
  }

  const onnx::OpSchema* GetSchema(const std::string& op_type, int opset, const std::string& domain) const override {
    if (const auto* schema = onnx::OpSchemaRegistry::Schema(op_type, opset, is_standard(domain) ? "" : domain)) {
      return schema;
    }
    return functions_.contains(domain + "::" + op_type) ? nullptr : &foreign_;
  }

 private:
  onnx::OpSchema foreign_;
  std::set<std::string> functions_;
};

/// Exporters often leave out the import of a vendor's domain, and inference would stop there.
void import_missing_domains(const Nodes& nodes, Opsets& opsets) {
  for_each_node(nodes, [&](const onnx::NodeProto& node) {
    if (std::none_of(opsets.begin(), opsets.end(),
                     [&](const auto& opset) { return opset.domain() == node.domain(); })) {
      const int version = std::max(opset_of(opsets, node.domain()), 1);
      auto* opset = opsets.Add();
      opset->set_domain(node.domain());
      opset->set_version(version);
    }
  });
}

}  // namespace

void infer_types(onnx::ModelProto& model) {
  import_missing_domains(model.graph().node(), *model.mutable_opset_import());
  for (auto& function : *model.mutable_functions()) {
    import_missing_domains(function.node(), *function.mutable_opset_import());
  }
  model.set_ir_version(std::max<int64_t>(model.ir_version(), 4));  // Before it, initializers had to be inputs too.
  const Schemas schemas(model);
  try {
    onnx::shape_inference::InferShapes(model, &schemas, onnx::ShapeInferenceOptions(false, 0, true));
  } catch (const std::exception& error) {
    note(fmt::format("warning: type inference stopped early, so some nodes are judged by name alone: {}",
                     escape(error.what())));
  }
}

onnx::TypeProto without_invented_symbols(onnx::TypeProto type) {
  if (type.tensor_type().has_shape()) {
    for (auto& dim : *type.mutable_tensor_type()->mutable_shape()->mutable_dim()) {
      if (dim.dim_param().starts_with("unk__")) {
        dim.clear_dim_param();
      }
    }
  }
  return type;
}

}  // namespace plugsmith::model

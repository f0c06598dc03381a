#include "model/inference.h"

#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

#include "base/text.h"
#include "model/functions.h"
#include "model/node.h"
#include "model/ranks.h"
#include "model/tuned.h"
#include "model/vendor_shapes.h"

namespace plugsmith::model {
namespace {

std::vector<onnx::TypeProto> infer_foreign(const onnx::NodeProto& node, const std::vector<Type>& inputs,
                                           const Inference& more) {
  try {
    if (const auto tuned = match_operator(node)) {
      return tuned->infer(inputs);
    }
    const auto outputs = more ? more(node, inputs) : std::vector<onnx::TypeProto>();
    return outputs.empty() ? infer_vendor_node(node, inputs) : outputs;
  } catch (const Error&) {
    return {};  // `scan` reports a malformed node, with all the others.
  }
}

void infer_foreign_outputs(onnx::InferenceContext& context, const Inference& more) {
  std::vector<Type> inputs;
  for (size_t index = 0; index < context.getNumInputs(); ++index) {
    inputs.emplace_back(context.getInputType(index));
  }
  const auto outputs =
      infer_foreign(*dynamic_cast<onnx::shape_inference::InferenceContextImpl&>(context).node_, inputs, more);
  for (size_t index = 0; index < std::min(outputs.size(), context.getNumOutputs()); ++index) {
    *context.getOutputType(index) = outputs[index];
  }
}

bool is_control_flow(const std::string& op_type) { return op_type == "If" || op_type == "Loop" || op_type == "Scan"; }

/// ONNX copies the types of all tensors so far into each subgraph, which takes quadratic time. This shows it only those
/// that the node reads.
void infer_with_subgraphs(const onnx::OpSchema& schema, onnx::shape_inference::InferenceContextImpl& context) {
  const onnx::shape_inference::GraphInferenceContext& whole = *context.graphInferenceContext_;
  std::unordered_map<std::string, onnx::TypeProto*> read;
  for (const std::string& name : reads_of(*context.node_)) {
    if (const auto found = whole.outer_scope_value_types_by_name->find(name);
        found != whole.outer_scope_value_types_by_name->end()) {
      read.insert(*found);
    }
  }
  onnx::shape_inference::GraphInferenceContext narrow = whole;
  narrow.outer_scope_value_types_by_name = &read;
  context.graphInferenceContext_ = &narrow;  // Each node has a context of its own, which is not asked for graphs again.
  schema.GetTypeAndShapeInferenceFunction()(context);
}

/// ONNX's schemas, and one more that stands for every other node that is not a call of a local function.
class Schemas final : public onnx::ISchemaRegistry {
 public:
  Schemas(const onnx::ModelProto& model, const Inference& more) {
    foreign_.TypeAndShapeInferenceFunction(
        [&](onnx::InferenceContext& context) { infer_foreign_outputs(context, more); });
    for (const auto& function : model.functions()) {
      if (function.domain() != kPluginDomain) {
        functions_.insert(function_id(function));
      }
    }
  }

  const onnx::OpSchema* GetSchema(const std::string& op_type, int opset, const std::string& domain) const override {
    if (const auto* schema = onnx::OpSchemaRegistry::Schema(op_type, opset, is_standard(domain) ? "" : domain)) {
      return may_lose_rank(op_type) || is_control_flow(op_type) ? &amended(*schema) : schema;
    }
    return functions_.contains(domain + "::" + op_type) ? nullptr : &foreign_;
  }

 private:
  const onnx::OpSchema& amended(const onnx::OpSchema& schema) const {
    const auto [entry, is_new] = amended_.try_emplace(&schema, schema);
    if (is_new) {
      entry->second.TypeAndShapeInferenceFunction([&schema](onnx::InferenceContext& base) {
        auto& context = dynamic_cast<onnx::shape_inference::InferenceContextImpl&>(base);
        const auto infer = [&] {
          is_control_flow(schema.Name()) ? infer_with_subgraphs(schema, context)
                                         : schema.GetTypeAndShapeInferenceFunction()(context);
        };
        may_lose_rank(schema.Name()) ? infer_with_ranks(*context.node_, context, infer) : infer();
      });
    }
    return entry->second;
  }

  mutable std::map<const onnx::OpSchema*, onnx::OpSchema> amended_;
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

void infer_types(onnx::ModelProto& model, const Inference& more) {
  import_missing_domains(model.graph().node(), *model.mutable_opset_import());
  for (auto& function : *model.mutable_functions()) {
    import_missing_domains(function.node(), *function.mutable_opset_import());
  }
  model.set_ir_version(std::max<int64_t>(model.ir_version(), 4));  // Before it, initializers had to be inputs too.
  mark_index_types(*model.mutable_graph());
  const Schemas schemas(model, more);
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
      if (is_invented(dim.dim_param())) {
        dim.clear_dim_param();
      }
    }
  }
  return type;
}

}  // namespace plugsmith::model

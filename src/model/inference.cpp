#include "model/inference.h"

#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

#include <deque>

#include "base/text.h"
#include "model/declarations.h"
#include "model/definitions.h"
#include "model/functions.h"
#include "model/loops.h"
#include "model/node.h"
#include "model/ranks.h"
#include "model/weights.h"

namespace plugsmith::model {
namespace {

using Context = onnx::shape_inference::InferenceContextImpl;

using ValuesByName = onnx::shape_inference::DataValueMap;

void add_initializers(const onnx::GraphProto& graph, ValuesByName& known) {
  for (const onnx::TensorProto& initializer : graph.initializer()) {
    if (std::optional<PartialValues> values = partial_values(initializer)) {
      known[initializer.name()] = std::move(*values);
    }
  }
}

/// ONNX copies the types of all tensors so far into each subgraph, which takes quadratic time. This shows it only those
/// that the node reads, and leaves nothing behind that would keep it from being called again.
void infer_with_subgraphs(const onnx::OpSchema& schema, Context& context) {
  onnx::shape_inference::GraphInferenceContext& whole = *context.graphInferenceContext_;
  std::unordered_map<std::string, onnx::TypeProto*> types;
  ValuesByName values;
  for (const std::string& name : reads_of(*context.node_)) {
    if (const auto found = whole.outer_scope_value_types_by_name->find(name);
        found != whole.outer_scope_value_types_by_name->end()) {
      types.insert(*found);
    }
    if (whole.generated_shape_data_by_name != nullptr && whole.generated_shape_data_by_name->contains(name)) {
      values[name] = whole.generated_shape_data_by_name->at(name);
    }
  }
  for (const onnx::GraphProto* body : subgraphs_of(std::as_const(*context.node_))) {
    for (const onnx::ValueInfoProto& input : body->input()) {
      values.erase(input.name());
    }
    add_initializers(*body, values);
  }
  onnx::shape_inference::GraphInferenceContext narrow = whole;
  narrow.outer_scope_value_types_by_name = &types;
  narrow.generated_shape_data_by_name = &values;
  context.graphInferenceContext_ = &narrow;
  const auto restore = [&] {
    context.graphInferenceContext_ = &whole;
    context.graphAttributeInferencers_.clear();
  };
  try {
    schema.GetTypeAndShapeInferenceFunction()(context);
  } catch (...) {
    restore();
    throw;
  }
  restore();
}

/// An If whose condition is known has the types of the branch that it takes.
void take_branch(const onnx::NodeProto& node, Context& context) {
  const onnx::TensorProto* condition = context.getInputData(0);
  const auto values = condition != nullptr ? partial_values(*condition) : std::nullopt;
  if (!values || values->dim_size() != 1) {
    return;
  }
  const onnx::AttributeProto* branch =
      find_attribute(node, values->dim(0).dim_value() != 0 ? "then_branch" : "else_branch");
  for (int index = 0; branch != nullptr && index < std::min(node.output_size(), branch->g().output_size()); ++index) {
    *context.getOutputType(index) = branch->g().output(index).type();
  }
}

/// ONNX's schemas with their inference amended, and one more that stands for every other node that is not a call of a
/// local function.
class Schemas final : public onnx::ISchemaRegistry {
 public:
  Schemas(onnx::ModelProto& model, const Inference& custom, Deductions& deductions)
      : model_(model),
        deductions_(deductions),
        functions_(called_functions(model)),
        declarations_(*model.mutable_graph(), [this](const onnx::NodeProto& node) { return is_amended(node); }) {
    foreign_.TypeAndShapeInferenceFunction(
        [&](onnx::InferenceContext& context) { infer_foreign_node(dynamic_cast<Context&>(context), custom); });
  }

  const onnx::OpSchema* GetSchema(const std::string& op_type, int opset, const std::string& domain) const override {
    if (const auto* schema = onnx::OpSchemaRegistry::Schema(op_type, opset, is_standard(domain) ? "" : domain)) {
      return is_inferred_by_body(*schema) ? schema : &amended(*schema);
    }
    return functions_.contains(domain + "::" + op_type) ? nullptr : &foreign_;
  }

 private:
  static std::set<std::string> called_functions(const onnx::ModelProto& model) {
    std::set<std::string> ids;
    for (const auto& function : model.functions()) {
      if (function.domain() != kPluginDomain) {
        ids.insert(function_id(function));
      }
    }
    return ids;
  }

  static bool is_inferred_by_body(const onnx::OpSchema& schema) {
    return !schema.has_type_and_shape_inference_function() && schema.HasFunction();
  }

  bool is_amended(const onnx::NodeProto& node) const {
    const onnx::OpSchema* schema = find_schema(node, opset_of(model_.opset_import(), node.domain()));
    return schema != nullptr ? !is_inferred_by_body(*schema) : !functions_.contains(function_id(node));
  }

  const onnx::OpSchema& amended(const onnx::OpSchema& schema) const {
    const auto [entry, is_new] = amended_.try_emplace(&schema, schema);
    if (!is_new) {
      return entry->second;
    }
    entry->second.TypeAndShapeInferenceFunction([&schema, this](onnx::InferenceContext& context) {
      infer_standard_node(schema, dynamic_cast<Context&>(context));
    });
    entry->second.PartialDataPropagationFunction([](onnx::DataPropagationContext& /*context*/) {});  // See `follow`.
    return entry->second;
  }

  void infer_foreign_node(Context& context, const Inference& custom) const {
    std::vector<Type> inputs;
    for (size_t index = 0; index < context.getNumInputs(); ++index) {
      inputs.emplace_back(context.getInputType(index));
    }
    const std::vector<onnx::TypeProto> outputs = custom.infer(*context.node_, inputs);
    for (size_t index = 0; index < context.getNumOutputs(); ++index) {
      onnx::TypeProto& type = *context.getOutputType(index);
      if (index < outputs.size()) {
        type = outputs[index];
      }
      declarations_.complete(*context.node_, index, !Type(&type).rank(), type);
    }
    remember(context, std::nullopt);
  }

  /// Gives ONNX's rule the values of all inputs that are known, as if those were constants. They live in the result.
  static std::deque<onnx::TensorProto> supply_known_inputs(Context& context) {
    std::deque<onnx::TensorProto> tensors;
    for (size_t index = 0; index < context.getNumInputs(); ++index) {
      const PartialValues* values = context.allShapeInputData_[index];
      if (const auto whole =
              values != nullptr ? whole_values(*values, Type(context.getInputType(index))) : std::nullopt) {
        context.allInputData_[index] = &tensors.emplace_back(tensor_of(*whole));
      }
    }
    return tensors;
  }

  void follow(Context& context) const {
    std::deque<PartialValues> constants;
    std::vector<PartialTensor> inputs;
    for (size_t index = 0; index < context.getNumInputs(); ++index) {
      const onnx::TensorProto* data = context.allInputData_[index];
      const auto values = data != nullptr ? partial_values(*data) : std::nullopt;
      inputs.push_back({Type(context.getInputType(index)),
                        values ? &constants.emplace_back(*values) : context.allShapeInputData_[index]});
    }
    if (context.getNumOutputs() > 0) {
      remember(context, propagate_values(*context.node_, inputs, Type(context.getOutputType(0))));
    }
  }

  /// A name may have had other values, in another branch or another pass over a loop's body.
  void remember(const Context& context, std::optional<PartialValues> values) const {
    ValuesByName& known = *context.graphInferenceContext_->generated_shape_data_by_name;
    for (const std::string& name : context.node_->output()) {
      known.erase(name);
    }
    deductions_.values.erase(context.node_);
    if (values) {
      known[context.node_->output(0)] = deductions_.values[context.node_] = std::move(*values);
    }
  }

  void infer_standard_node(const onnx::OpSchema& schema, Context& context) const {
    onnx::NodeProto& node = *context.node_;
    const std::deque<onnx::TensorProto> known_inputs = supply_known_inputs(context);
    deductions_.errors.erase(&node);
    try {
      if (is_standard(node, "Loop")) {
        infer_loop(node, context, loops_.insert(&node).second, [&] { infer_afresh(schema, context); });
      } else if (!subgraphs_of(node).empty()) {
        infer_with_subgraphs(schema, context);
      } else {
        schema.GetTypeAndShapeInferenceFunction()(context);
      }
    } catch (const std::runtime_error& error) {  // It also refuses nodes that runtimes take, such as a 2-D STFT.
      deductions_.errors[&node] = error.what();
      for (size_t index = 0; index < context.getNumOutputs(); ++index) {
        if (context.getOutputType(index)->has_tensor_type()) {
          context.getOutputType(index)->mutable_tensor_type()->clear_shape();
        }
      }
    }
    if (is_standard(node, "If")) {
      take_branch(node, context);
    }
    add_plain_ranks(node, context);
    const bool is_only_source = is_sized_by_real_input(context);
    for (size_t index = 0; index < context.getNumOutputs(); ++index) {
      declarations_.complete(node, index, is_only_source, *context.getOutputType(index));
    }
    follow(context);
  }

  void infer_afresh(const onnx::OpSchema& schema, Context& context) const {
    declarations_.clear(*subgraphs_of(*context.node_).front());
    for (size_t index = 0; index < context.getNumOutputs(); ++index) {
      context.getOutputType(index)->Clear();
    }
    infer_with_subgraphs(schema, context);
  }

  /// TensorRT cannot size a tensor by a floating-point input of the model. Where nothing else leaves the size open,
  /// the user says it by declaring it.
  bool is_sized_by_real_input(const Context& context) const {
    const onnx::NodeProto& node = *context.node_;
    bool found = false;
    for (int index = 0; index < node.input_size(); ++index) {
      const Type type(context.getInputType(index));
      if (has_input(node, index) && (!type.rank() || type.has_dynamic_extent())) {
        return false;
      }
      const bool is_roi = node.op_type() == "Resize" && index == 1 && node.input_size() > 2;
      if (is_float(type.element()) && is_shape_operand(node, index) && !is_roi &&
          context.getInputData(index) == nullptr) {
        found = found || std::ranges::count(model_.graph().input(), node.input(index), &onnx::ValueInfoProto::name) > 0;
      }
    }
    return found;
  }

  const onnx::ModelProto& model_;
  Deductions& deductions_;
  std::set<std::string> functions_;
  Declarations declarations_;
  onnx::OpSchema foreign_;
  mutable std::map<const onnx::OpSchema*, onnx::OpSchema> amended_;
  mutable std::set<const onnx::NodeProto*> loops_;  ///< Those that have been inferred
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

Deductions infer_types(onnx::ModelProto& model, const Inference& custom) {
  import_missing_domains(model.graph().node(), *model.mutable_opset_import());
  for (auto& function : *model.mutable_functions()) {
    import_missing_domains(function.node(), *function.mutable_opset_import());
  }
  model.set_ir_version(std::max<int64_t>(model.ir_version(), 4));  // Before it, initializers had to be inputs too.
  custom.annotate(*model.mutable_graph());
  Deductions deductions;
  const Schemas schemas(model, custom, deductions);
  ValuesByName known;
  add_initializers(model.graph(), known);
  try {
    onnx::shape_inference::InferShapes(model, &schemas, onnx::ShapeInferenceOptions(false, 0, true), &known);
  } catch (const std::exception& error) {
    note(fmt::format("warning: type inference stopped early, so some nodes are judged by name alone: {}",
                     escape(error.what())));
  }
  return deductions;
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

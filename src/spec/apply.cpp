#include "spec/apply.h"

#include <set>

#include "base/text.h"
#include "model/functions.h"
#include "spec/node.h"
#include "spec/values.h"

namespace plugsmith::spec {
namespace {

bool disagree(const model::Type& declared, const model::Type& inferred) {
  const auto agree = [](int64_t a, int64_t b) { return a < 0 || b < 0 || a == b; };
  const bool has_types =
      declared.element() != onnx::TensorProto::UNDEFINED && inferred.element() != onnx::TensorProto::UNDEFINED;
  return (has_types && declared.element() != inferred.element()) ||
         (declared.rank() && inferred.rank() && !std::ranges::equal(declared.extents(), inferred.extents(), agree));
}

std::string text_of(const model::Type& type) {
  return (type.element() != onnx::TensorProto::UNDEFINED ? model::name_of(type.element()) : "") +
         (type.rank() ? model::text_of(type.extents()) : "");
}

/// Inference drops the declared extents of nodes that it knows, but here they test the spec's own shape rule.
std::map<std::string, model::Type> declared_types(const onnx::GraphProto& graph) {
  std::map<std::string, model::Type> types;
  for (const auto* values : {&graph.output(), &graph.value_info()}) {
    for (const onnx::ValueInfoProto& value : *values) {
      types.emplace(value.name(), model::Type(&value.type()));
    }
  }
  return types;
}

void check_site(const model::Site& site, const SpecNode& node, const std::map<std::string, model::Type>& declarations) {
  std::vector<onnx::TypeProto> outputs;
  try {
    if (const auto refusal = node.reject_types(site.input_types())) {
      throw Error("{}", *refusal);
    }
    outputs = node.infer(site.input_types());
  } catch (const Error& error) {
    throw model::error_at(*site.node, "{}", error.what());
  }
  for (int index = 0; index < site.node->output_size(); ++index) {
    const auto found = site.in_subgraph() ? declarations.end() : declarations.find(site.node->output(index));
    const model::Type& declared = found != declarations.end() ? found->second : site.output(index).type;
    if (const model::Type inferred(&outputs.at(index)); disagree(declared, inferred)) {
      throw model::error_at(
          *site.node, "by its spec ({}), the output {} is {}, but the model declares {}; correct one of them",
          node.spec().place, quote(node.spec().outputs[index].name), text_of(inferred), text_of(declared));
    }
  }
}

void add_example(const Spec& spec, const Combination& combination, bool is_complete, onnx::GraphProto& graph) {
  onnx::NodeProto& node = *graph.add_node();
  node.set_name(fmt::format("{} {}{} #{}", spec.name, text_of(combination),
                            is_complete ? "" : " without optional inputs", graph.node_size()));
  node.set_op_type(spec.op_type());
  node.set_domain(spec.name == spec.op_type() ? "example" : spec.name.substr(0, spec.name.rfind("::")));
  for (const Tensor& tensor : spec.inputs) {
    const model::Element element = combination[node.input_size()].element;
    if (std::string& name = *node.add_input(); is_complete || !tensor.is_optional) {
      onnx::ValueInfoProto& input = *graph.add_input();
      input.set_name(name = fmt::format("{}/{}", graph.node_size(), tensor.name));
      *input.mutable_type() =
          model::tensor_type(element, model::Extents(tensor.has_any_rank ? 3 : tensor.shape.size(), -1));
      for (int axis = 0; axis < std::ssize(tensor.shape); ++axis) {
        auto& dim = *input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(axis);
        if (const Formula& formula = tensor.shape[axis].formula;
            formula.kind == Formula::Kind::kNumber && formula.number >= 0) {
          dim.set_dim_value(formula.number);
        }
      }
    }
  }
  for (const Tensor& tensor : spec.outputs) {
    graph.add_output()->set_name(*node.add_output() = fmt::format("{}/out/{}", graph.node_size(), tensor.name));
  }
  for (const Parameter& attribute : spec.attributes) {
    *node.add_attribute() = attribute_of(attribute.name, attribute.example);
  }
}

}  // namespace

void register_with(plan::Registry& registry, const Specs& specs) {
  registry.operators.add_spelling([specs](const onnx::NodeProto& node) -> std::unique_ptr<op::Tuned> {
    const auto found =
        std::ranges::find_if(specs, [&](const auto& spec) { return spec->answers_to(node.domain(), node.op_type()); });
    return found != specs.end() ? std::make_unique<SpecNode>(*found, node) : nullptr;
  });
  registry.passes.insert(registry.passes.begin(),
                         {[specs](plan::Planning& planning) { expand_definitions(planning, specs); }});
}

void check_model(model::Model& model, const Specs& specs, const op::Operators& operators) {
  if (specs.empty()) {
    return;
  }
  auto& functions = *model.proto.mutable_functions();
  const auto is_replaced = [&](const onnx::FunctionProto& function) {
    return std::ranges::any_of(specs,
                               [&](const auto& spec) { return spec->answers_to(function.domain(), function.name()); });
  };
  functions.erase(std::remove_if(functions.begin(), functions.end(), is_replaced), functions.end());

  std::set<const Spec*> used;
  std::set<std::string> op_types;
  std::vector<std::string> errors;
  const auto declarations = declared_types(model.proto.graph());
  model::Model flat = model::flat_without_weights(model);
  const model::Graph graph(flat, operators);
  for (const model::Site& site : graph.sites()) {
    op_types.insert(site.node->op_type());
    try {
      const auto tuned = operators.match(*site.node);
      if (const auto* node = dynamic_cast<const SpecNode*>(tuned.get())) {
        used.insert(&node->spec());
        check_site(site, *node, declarations);
      }
    } catch (const Error& error) {
      errors.emplace_back(error.what());
    }
  }
  if (!errors.empty()) {
    throw Error("{}", fmt::join(errors, "\n"));
  }
  for (const auto& spec : specs) {
    const bool is_file_used = std::ranges::any_of(used, [&](const Spec* other) { return other->file == spec->file; });
    if (!is_file_used) {
      throw Error("{}: the model has no node of the type {}; {}", spec->place, quote(spec->name),
                  suggestion(spec->op_type(), {op_types.begin(), op_types.end()}));
    }
  }
}

model::Model example_model(const Specs& specs) {
  model::Model model;
  model.proto.set_ir_version(10);
  model::import_opset(*model.proto.mutable_opset_import(), "", 20);
  model.proto.mutable_graph()->set_name("examples");
  for (const auto& spec : specs) {
    std::set<std::string> seen;
    for (const Combination& combination : spec->combinations) {
      if (seen.insert(text_of(combination)).second) {
        add_example(*spec, combination, true, *model.proto.mutable_graph());
      }
    }
    if (spec->has_optional_inputs()) {
      add_example(*spec, spec->combinations[0], false, *model.proto.mutable_graph());
    }
  }
  return model;
}

}  // namespace plugsmith::spec

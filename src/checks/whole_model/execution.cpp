#include "checks/whole_model/execution.h"

#include "checks/oracle/precise.h"
#include "model/definitions.h"
#include "model/functions.h"
#include "runtime/narrowing.h"
#include "target/verdict.h"

namespace plugsmith::checks {
namespace {

using Proto = onnx::TensorProto;

bool takes_any_type(const onnx::NodeProto& node) {
  return node.op_type().ends_with("Cast") || node.op_type().ends_with("Like") ||
         node.op_type().find("Sequence") != std::string::npos || node.op_type().starts_with("Optional") ||
         !model::subgraphs_of(node).empty();
}

/// Has each of ONNX's own nodes compute a 16-bit type in float32 and round its result, as GPUs do. ONNX Runtime does
/// not round float16 between nodes, and has few kernels for bfloat16. ONNX's evaluator rounds after each term of a sum.
/// Says whether there was such a node.
bool round_each_result(model::Model& model, const model::Inference& inference, model::Element element) {
  bool has_changed = false;
  model::Graph graph(model, inference);
  for (size_t index = 0; index < graph.sites().size(); ++index) {
    const model::Site& site = graph.sites()[index];
    onnx::NodeProto& node = graph.edit(index);
    const bool names_a_type = model::find_attribute(node, "output_dtype") != nullptr;
    if (std::ranges::count(site.input_types(), element, &model::Type::element) == 0 ||
        model::find_schema(node, site.opset) == nullptr || takes_any_type(node) || names_a_type) {
      continue;
    }
    has_changed = true;
    for (int input = 0; input < node.input_size(); ++input) {
      if (site.input(input).type.element() == element) {
        node.set_input(input, graph.add_cast(index, node.input(input), Proto::FLOAT));
      }
    }
    for (int output = 0; output < node.output_size(); ++output) {
      if (site.output(output).type.element() == element) {
        const std::string wide = graph.tensor_names.fresh(node.output(output) + "_as_float32");
        graph.add(index, model::make_cast(wide, node.output(output), element));
        node.set_output(output, wide);
      }
    }
  }
  graph.commit();
  return has_changed;
}

}  // namespace

Execution::Execution(model::Model model, const runtime::Plugins& plugins, const op::Operators& operators,
                     Python& python, ExecutionOptions options)
    : model_(std::move(model)),
      python_(python),
      options_(std::move(options)),
      budget_(plugins.weight_budget()),
      runner_(plugins, operators, python) {
  runtime::inline_plugin_nodes(model_.proto, plugins);
  const auto is_excluded = [&](const onnx::NodeProto& node) {
    return (!options_.is_deployed || options_.is_deployed(node)) &&
           (plugins.claims(node) || target::is_built_in(node.op_type()));
  };
  std::set<std::string> functions = model::functions_with(model_.proto, [&](const onnx::NodeProto& node) {
    return !is_excluded(node) && may_have_stand_in(node, operators);
  });
  std::erase_if(functions,
                [](const std::string& id) { return id.starts_with(model::kPluginDomain + std::string("::")); });
  model::inline_functions(model_.proto, functions);
  is_narrowed_ = options_.target && runtime::narrow(model_, operators, *options_.target);
  round_each_result(model_, operators, Proto::BFLOAT16);
  is_narrowed_ |= options_.target && round_each_result(model_, operators, Proto::FLOAT16);
  make_weights_unsigned(model_, operators);
  sample_in_one_type(model_, operators);
  stand_ins_.emplace(model_, operators, *options_.originals, is_excluded, python, options_.engine);
}

Arrays Execution::run(Arrays inputs) {
  Arrays outputs = runtime::Walker(model_, *this, python_, {options_.engine, budget_}).run(std::move(inputs));
  for (auto& [name, array] : outputs) {
    if (options_.target) {
      array = runtime::narrowed(std::move(array), *options_.target);
    }
  }
  return outputs;
}

std::vector<Value> Execution::run(const onnx::NodeProto& node, const std::vector<Value>& inputs) {
  if (stand_ins_->claims(node)) {
    return stand_ins_->run(node, inputs);
  }
  plugin_nodes_run_[model::label_of(node)] = node.op_type();
  return runner_.run(node, inputs);
}

}  // namespace plugsmith::checks

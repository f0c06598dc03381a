#include "checks/whole_model/baseline.h"

#include "checks/oracle/defined.h"
#include "checks/semantics/generated.h"
#include "target/operators.h"

namespace plugsmith::checks {
namespace {

/// Rounds an input as an engine of that precision would, unless that overflows.
void round_input(model::Array& array, Precision precision) {
  if (array.element != onnx::TensorProto::FLOAT) {
    return;
  }
  const model::Array rounded = array.converted(storage_of(precision));
  for (int64_t index = 0, count = array.size(); index < count; ++index) {
    if (std::isfinite(rounded.get(index))) {
      array.set(index, rounded.get(index));
    }
  }
}

}  // namespace

bool is_tensorrts_own(const onnx::NodeProto& node) {
  return target::is_stock_plugin(node.op_type()) || node.op_type().starts_with("TRT_");
}

bool is_opaque(const onnx::NodeProto& node, const runtime::Plugins& plugins, const op::Operators& operators) {
  if (const runtime::Creator* creator = plugins.claims(node) ? plugins.find(node) : nullptr) {
    return !plugins.can_run(*creator);
  }
  return is_tensorrts_own(node) && !may_have_stand_in(node, operators);
}

BaselineRunner::BaselineRunner(const Baseline& baseline, const Subject& subject, const runtime::Plugins& plugins,
                               const model::TensorNames& names)
    : baseline_(baseline), subject_(subject), plugins_(plugins), model_(baseline.model) {
  model::for_each_node(subject.model.proto.graph().node(), [&](const onnx::NodeProto& node) {
    // While a plan is made, its plugins have no library yet.
    if (node.domain() != model::kPluginDomain || plugins.find(node) != nullptr) {
      deployed_.insert(runtime::identity_of(node));
    }
  });
  if (!model::any_node(model_.proto.graph().node(), [&](const auto& node) { return plugins.claims(node); })) {
    plan::lower_for_reference(model_, subject.registry);
  }
  model::TensorNames known = model::computed_tensors(model_.proto.graph());
  for (const onnx::ValueInfoProto& output : model_.proto.graph().output()) {
    known.insert(output.name());
  }
  std::ranges::set_intersection(names, known, std::inserter(names_, names_.end()));
}

model::Model BaselineRunner::cut_out(const model::TensorNames& outputs, const Arrays& inputs) const {
  std::map<std::string, onnx::TypeProto> given;
  for (const std::string& name : model::computed_tensors(model_.proto.graph())) {
    if (inputs.contains(name)) {
      given[name] = model::tensor_type(inputs.at(name).element, inputs.at(name).extents);
    }
  }
  return model::cut_out(model_, outputs, given);
}

std::unique_ptr<Execution> BaselineRunner::execution(model::Model model, runtime::Engine engine) const {
  const ExecutionOptions options{
      .engine = engine,
      .is_deployed = [this](const onnx::NodeProto& node) { return deployed_.contains(runtime::identity_of(node)); },
      .originals = baseline_.uses_stored_nodes ? &subject_.originals : &onnx::ModelProto::default_instance()};
  return std::make_unique<Execution>(std::move(model), plugins_, subject_.registry.operators, *subject_.python,
                                     options);
}

Arrays BaselineRunner::evaluate(const Arrays& inputs, runtime::Engine engine) const {
  return execution(cut_out(names_, inputs), engine)->run(inputs);
}

Arrays BaselineRunner::evaluate_perturbed(Arrays inputs, Precision precision, int seed) const {
  for (auto& [name, array] : inputs) {
    round_input(array, precision);
  }
  model::Model model = cut_out(names_, inputs);
  perturb(model, subject_.registry.operators, precision, seed);
  return execution(std::move(model), runtime::Engine::kFirstThatWorks)->run(std::move(inputs));
}

Arrays BaselineRunner::evaluate_strictly(const Arrays& inputs) {
  const model::Opsets& opsets = model_.proto.opset_import();
  if (!strict_) {
    model::Model model = model::cut_out(model_, names_);
    model::TensorNames outputs = names_;
    const std::set<std::string> mapped = plugins_.weight_budget().mapped_names(model.proto.graph());
    for (const onnx::NodeProto& node : model.proto.graph().node()) {
      const bool needs_copy = std::ranges::find_first_of(node.input(), mapped) != node.input().end();
      if (!needs_copy && may_be_undefined(model::as_function(node, opsets))) {
        outputs.insert(node.input().begin(), node.input().end());
        partial_nodes_.push_back(node);
      }
    }
    strict_ = execution(model::cut_out(std::move(model), outputs), runtime::Engine::kFirstThatLoads);
  }
  Arrays values = strict_->run(inputs);
  for (const onnx::NodeProto& node : partial_nodes_) {
    std::vector<model::Array> operands;
    for (const std::string& name : node.input()) {
      operands.push_back(values.at(name));
    }
    const bool casts_integers = node.input_size() == 1 && !model::is_float(operands[0].element);
    if (!casts_integers &&
        !has_defined_result(region_of(node, opsets, operands).function(), operands, *subject_.python)) {
      throw model::error_at(node, "ONNX defines no result for its inputs");
    }
  }
  std::erase_if(values, [&](const auto& entry) { return !names_.contains(entry.first); });
  return values;
}

}  // namespace plugsmith::checks

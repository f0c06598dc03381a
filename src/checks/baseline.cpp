#include "checks/baseline.h"

#include "host/defined.h"
#include "plan/rewire.h"
#include "plan/sparse.h"
#include "target/operators.h"

namespace plugsmith::checks {
namespace {

/// As an engine of that precision would first see it, unless that overflows.
void round_input(model::Array& array, host::Precision precision) {
  if (array.element != onnx::TensorProto::FLOAT) {
    return;
  }
  const model::Array rounded = array.converted(host::storage_of(precision));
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

bool is_opaque(const onnx::NodeProto& node, const host::Plugins& plugins) {
  if (const host::Creator* creator = plugins.claims(node) ? plugins.find(node) : nullptr) {
    return !plugins.can_run(*creator);
  }
  return is_tensorrts_own(node) && !host::may_have_stand_in(node);
}

BaselineRunner::BaselineRunner(const Baseline& baseline, const host::Subject& subject, const host::Plugins& plugins,
                               const model::TensorNames& names)
    : baseline_(baseline), subject_(subject), plugins_(plugins), model_(baseline.model) {
  model::for_each_node(subject.model.proto.graph().node(),
                       [&](const onnx::NodeProto& node) { deployed_.insert(host::identity_of(node)); });
  if (!model::any_node(model_.proto.graph().node(), [&](const auto& node) { return plugins.claims(node); })) {
    plan::lower_sparse_for_reference(model_);
  }
  model::TensorNames known = model::computed_tensors(model_.proto.graph());
  for (const onnx::ValueInfoProto& output : model_.proto.graph().output()) {
    known.insert(output.name());
  }
  std::ranges::set_intersection(names, known, std::inserter(names_, names_.end()));
}

model::Model BaselineRunner::cut_out(const model::TensorNames& outputs, const host::Arrays& inputs) const {
  std::map<std::string, onnx::TypeProto> given;
  for (const std::string& name : model::computed_tensors(model_.proto.graph())) {
    if (inputs.contains(name)) {
      given[name] = model::tensor_type(inputs.at(name).element, inputs.at(name).extents);
    }
  }
  return model::cut_out(model_, outputs, given);
}

host::ExecutionOptions BaselineRunner::options(host::Engine engine) const {
  return {.walk = {engine, subject_.is_frugal},
          .is_deployed = [this](const onnx::NodeProto& node) { return deployed_.contains(host::identity_of(node)); },
          .originals = baseline_.uses_stored_nodes ? &subject_.originals : &onnx::ModelProto::default_instance()};
}

host::Arrays BaselineRunner::evaluate(const host::Arrays& inputs, host::Engine engine) const {
  return host::Execution(cut_out(names_, inputs), plugins_, *subject_.python, options(engine)).run(inputs);
}

host::Arrays BaselineRunner::evaluate_perturbed(host::Arrays inputs, host::Engine engine, host::Precision precision,
                                                int seed) const {
  for (auto& [name, array] : inputs) {
    round_input(array, precision);
  }
  model::Model model = cut_out(names_, inputs);
  host::perturb(model, precision, seed);
  return host::Execution(std::move(model), plugins_, *subject_.python, options(engine)).run(std::move(inputs));
}

host::Arrays BaselineRunner::evaluate_strictly(const host::Arrays& inputs) {
  const model::Opsets& opsets = model_.proto.opset_import();
  if (!strict_) {
    model::Model model = model::cut_out(model_, names_);
    model::TensorNames outputs = names_;
    for (const onnx::NodeProto& node : model.proto.graph().node()) {
      const onnx::FunctionProto alone = plan::as_function(node, opsets);
      if (host::may_be_undefined({&alone, nullptr})) {
        outputs.insert(node.input().begin(), node.input().end());
        partial_nodes_.push_back(node);
      }
    }
    strict_.emplace(model::cut_out(std::move(model), outputs), plugins_, *subject_.python,
                    options(host::Engine::kFirstThatLoads));
  }
  host::Arrays values = strict_->run(inputs);
  for (const onnx::NodeProto& node : partial_nodes_) {
    std::vector<model::Array> operands;
    for (const std::string& name : node.input()) {
      operands.push_back(values.at(name));
    }
    const bool casts_integers = node.input_size() == 1 && !model::is_float(operands[0].element);
    const onnx::FunctionProto region = host::region_of(node, opsets, operands);
    if (!casts_integers && !host::is_defined({&region, nullptr}, operands, *subject_.python)) {
      throw model::error_at(node, "ONNX defines no result for its inputs");
    }
  }
  std::erase_if(values, [&](const auto& entry) { return !names_.contains(entry.first); });
  return values;
}

}  // namespace plugsmith::checks

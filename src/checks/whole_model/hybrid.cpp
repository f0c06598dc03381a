#include "checks/whole_model/hybrid.h"

#include "base/text.h"
#include "checks/whole_model/magnitudes.h"
#include "checks/whole_model/outputs.h"
#include "plan/rewrites/rewrites.h"
#include "project/sources.h"
#include "target/verdict.h"

namespace plugsmith::checks {
namespace {

using Proto = onnx::TensorProto;

/// The nodes are given by their first outputs.
void keep_in_float32(model::Model& model, const model::TensorNames& nodes, const op::Operators& operators,
                     const target::Target& target) {
  model::Graph graph(model, operators);
  plan::Planning planning{graph, operators, {target}};
  std::vector<size_t> sites = graph.scopes().front().sites;
  std::erase_if(sites, [&](size_t site) {
    return graph.node(site).domain() == model::kPluginDomain || !nodes.contains(graph.node(site).output(0));
  });
  plan::keep_in_float32(planning, sites);
}

}  // namespace

Hybrid::Hybrid(const WholeModel& whole, const model::Graph& graph, runtime::TensorRt& tensorrt,
               const EngineSettings& engine, const runtime::Profile& profile, const Tolerance& tolerance,
               Deadline deadline)
    : whole_(whole),
      subject_(whole.subject),
      graph_(graph),
      tensorrt_(tensorrt),
      engine_(engine),
      profile_(profile),
      tolerance_(tolerance),
      deadline_(deadline),
      cases_(whole),
      flags_(flags_for(subject_.model)) {}

runtime::BuilderFlags Hybrid::flags_for(model::Model& model) const {
  return runtime::BuilderFlags::choose(model, subject_.registry.operators, tensorrt_.find().value().release(),
                                       engine_.precision);
}

void Hybrid::choose_case() {
  for (const ModelCase& test : cases_.found().cases) {
    case_ = &test;
    perturbed_.clear();
    try {
      last_difference_ = difference(
          tensorrt_.run(engine_.file, subject_.setup.libraries, {test.inputs}, engine_.effort, *subject_.python)[0]);
    } catch (const runtime::Refusal& refusal) {
      last_difference_ = refusal.what();
    }
    if (last_difference_.empty()) {
      continue;
    }
    if (!difference(compute(cases_.runner().names())).empty()) {
      throw Error("plugsmith's own run of the rewired model differs too");
    }
    return;
  }
  throw Error("it was right when it ran again, so its results vary from run to run");
}

Arrays Hybrid::compute(const model::TensorNames& names, const Arrays& given) const {
  Arrays inputs = case_->inputs;
  std::map<std::string, onnx::TypeProto> types;
  for (const auto& [name, array] : given) {
    const model::Element element = graph_.scopes().front().find(name).type.element();
    inputs[name] = element == Proto::UNDEFINED ? array : array.converted(element);  // The engine's may be narrower.
    types[name] = model::tensor_type(inputs[name].element, array.extents);
  }
  Arrays values;
  model::TensorNames missing;
  for (const std::string& name : names) {
    if (inputs.contains(name)) {
      values[name] = inputs[name];
    } else {
      missing.insert(name);
    }
  }
  if (!missing.empty()) {
    Execution rest(model::cut_out(subject_.model, missing, types), cases_.plugins(), subject_.registry.operators,
                   *subject_.python, {.target = whole_.target});
    values.merge(rest.run(std::move(inputs)));
  }
  return values;
}

std::string Hybrid::difference(const Arrays& outputs) {
  const Precision precision = std::max(flags_.precision(), whole_.precision);
  const auto perturbed = [&](int seed) {
    if (!perturbed_.contains(seed)) {
      perturbed_[seed] = cases_.runner().evaluate_perturbed(case_->inputs, precision, seed);
    }
    return perturbed_[seed];
  };
  const Sensitivity sensitivity{case_->expected, perturbed};
  const OutputComparison comparison = compare_outputs(outputs, case_->expected, tolerance_, precision, &sensitivity);
  return comparison.result.kind.empty()
             ? ""
             : fmt::format("the output {} {}", quote(comparison.tensor), comparison.result.message);
}

std::pair<model::Model, Arrays> Hybrid::prepare(const Part& part) const {
  Arrays values = compute(part.inputs());
  model::Model model = part.model(values);
  values.insert(case_->inputs.begin(), case_->inputs.end());
  std::erase_if(values, [&](const auto& entry) {
    return std::ranges::count(model.proto.graph().input(), entry.first, &onnx::ValueInfoProto::name) == 0;
  });
  return {std::move(model), std::move(values)};
}

Hybrid::Outcome Hybrid::outcome_of(const std::vector<size_t>& sites, const std::vector<size_t>& in_float32) {
  const Part part(graph_, sites);
  if (part.outputs().empty()) {
    return Outcome::kRight;
  }
  if (std::chrono::steady_clock::now() > deadline_) {
    throw Error("the search took all of --bisect-timeout");
  }
  note(fmt::format("  running {} of its {} nodes in TensorRT{}", sites.size(), graph_.scopes().front().sites.size(),
                   in_float32.empty() ? "" : fmt::format(", {} in float32", in_float32.size())));
  auto [model, inputs] = prepare(part);
  if (!in_float32.empty()) {
    model::TensorNames nodes;
    for (const size_t site : in_float32) {
      nodes.insert(graph_.node(site).output(0));
    }
    keep_in_float32(model, nodes, subject_.registry.operators, whole_.target.value());
  }
  const onnx::GraphProto& graph = model.proto.graph();
  runtime::Network network = network_of(subject_);
  network.model.replace_filename("part.onnx");
  const fs::path engine = fs::path(network.model).replace_extension("engine");
  write_file(network.model, model.proto.SerializeAsString());
  ++builds_;
  try {
    tensorrt_.build(network, {graph, profile_.range(), runtime::shapes_of(graph, inputs)}, flags_for(model),
                    engine_.effort, engine);
  } catch (const runtime::Refusal&) {
    return Outcome::kRefused;
  }
  std::string found;
  try {
    const Arrays results = tensorrt_.run(engine, network.libraries, {inputs}, engine_.effort, *subject_.python)[0];
    found = difference(compute(cases_.runner().names(), results));
  } catch (const Error& error) {  // The engine has failed, or later nodes do not take its results.
    found = error.what();
  }
  last_difference_ = found.empty() ? last_difference_ : found;
  return found.empty() ? Outcome::kRight : Outcome::kWrong;
}

bool Hybrid::has_16_bits(const std::vector<size_t>& sites) const {
  const auto is_16_bit = [](const model::Type& type) {
    return type.element() == Proto::FLOAT16 || type.element() == Proto::BFLOAT16;
  };
  return std::ranges::any_of(sites, [&](size_t index) {
    const model::Site& site = graph_.sites()[index];
    const bool may_be_lowered = flags_.fp16 && !target::is_held_to_float32(graph_.node(index));
    return may_be_lowered || std::ranges::any_of(site.input_types(), is_16_bit);
  });
}

std::map<std::string, double> Hybrid::magnitudes(const std::set<std::string>& tensors) const {
  Subject subject = subject_;
  subject.inputs = case_->inputs;
  subject.shapes.clear();
  return magnitudes_in_process(subject, cases_.plugins(), tensors);
}

void Hybrid::write_reproducer(const std::vector<size_t>& sites, const fs::path& folder) const {
  const Part part(graph_, sites);
  auto [model, inputs] = prepare(part);
  const runtime::BuilderFlags flags = flags_for(model);
  const Arrays expected = compute(part.outputs());
  for (onnx::ValueInfoProto& output : *model.proto.mutable_graph()->mutable_output()) {
    const model::Array& values = expected.at(output.name());
    *output.mutable_type() = model::tensor_type(values.element, model::Extents(values.extents.size(), -1));
  }
  model.proto.mutable_graph()->clear_value_info();
  model.proto.clear_metadata_props();
  write_file(
      folder / "README.md",
      project::fill_template("README_fault.md.in",
                             {{"TENSORRT", tensorrt_.find().value().name()},
                              {"FLAGS", fmt::format("{}{}{}", flags.strongly_typed ? " --strongly-typed" : "",
                                                    flags.fp16 ? " --fp16" : "", flags.int8 ? " --int8" : "")}}));
  write_file(folder / "data_loader.py", project::fill_template("data_loader.py.in", {}));
  model::save(model, folder / "model.onnx");
  subject_.python->save(folder / "inputs.npz", runtime::for_numpy(inputs));
  subject_.python->save(folder / "expected.npz", runtime::for_numpy(expected));
}

}  // namespace plugsmith::checks

#include "checks/whole_model/engine.h"

#include "base/text.h"
#include "checks/whole_model/outputs.h"
#include "model/definitions.h"

namespace plugsmith::checks {
namespace {

/// The least that holds all the inputs.
runtime::Profile profile_for(const onnx::GraphProto& graph, const std::vector<Arrays>& all) {
  const runtime::InputShapes first = runtime::shapes_of(graph, all.front());
  runtime::ShapeRange range = {first, first, first};
  for (const Arrays& inputs : all) {
    for (const auto& [name, numbers] : runtime::shapes_of(graph, inputs)) {
      for (size_t index = 0; index < numbers.size(); ++index) {
        range[0][name].at(index) = std::min(range[0][name].at(index), numbers[index]);
        range[2][name].at(index) = std::max(range[2][name].at(index), numbers[index]);
      }
    }
  }
  return {graph, range, first};
}

std::vector<Arrays> run_engine(const Subject& subject, runtime::TensorRt& tensorrt, const EngineSettings& engine,
                               const runtime::BuilderFlags& flags, const std::vector<Arrays>& inputs) {
  const ScratchFolder scratch(fs::temp_directory_path());
  const fs::path file = engine.file.empty() ? scratch.path() / "engine" : engine.file;
  if (engine.file.empty()) {
    note("building an engine to check; --no-engine leaves that out");
    tensorrt.build(network_of(subject), profile_for(subject.model.proto.graph(), inputs), flags, engine.effort, file);
  }
  note("running the engine");
  return tensorrt.run(file, subject.setup.libraries, inputs, engine.effort, *subject.python);
}

OutputCheck compare_engine(const WholeModel& whole, runtime::TensorRt& tensorrt, const EngineSettings& engine,
                           const Settings& settings, const Result& result) {
  const Subject& subject = whole.subject;
  const EngineCases cases(whole);
  const runtime::BuilderFlags flags = runtime::BuilderFlags::choose(
      subject.model, subject.registry.operators, tensorrt.find().value().release(), engine.precision);
  OutputJudge judge(subject, "the engine", settings.tolerance, std::max(flags.precision(), whole.precision));
  judge.admit_evaluator(result);
  OutputCheck& check = judge.check();
  std::vector<Arrays> outputs;
  try {
    outputs = run_engine(subject, tensorrt, engine, flags, cases.inputs());
  } catch (const Error& error) {
    check.fail("engine", error.what());
    return check;
  }
  const ModelCases& found = cases.found();
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (!judge.judge(outputs[index], found.cases[index], &cases.runner())) {
      return check;
    }
  }
  if (check.status.empty() || !found.obstacle.empty()) {
    check.status = "skipped";
    check.reason = "it ran, but " + found.obstacle;
  }
  return check;
}

}  // namespace

runtime::Network network_of(const Subject& subject) {
  runtime::Network network{subject.model.path, subject.setup.libraries};
  model::for_each_node(subject.model.proto.graph().node(), [&](const onnx::NodeProto& node) {
    // TensorRT 8 imports RoiAlign as a plugin of its own.
    network.plugins_without_libraries += node.domain() == model::kPluginDomain || node.op_type() == "RoiAlign" ? 1 : 0;
  });
  return network;
}

runtime::InputShapes shapes_of_inputs(const Subject& subject) {
  return subject.inputs ? runtime::shapes_of(subject.model.proto.graph(), *subject.inputs) : runtime::InputShapes();
}

void keep_to_profile(const runtime::Profile& profile, Subject& subject) {
  const runtime::InputShapes given = shapes_of_inputs(subject);
  if (subject.inputs && !profile.holds(given)) {
    subject.inputs.reset();
  }
  subject.shapes.clear();
  for (const runtime::InputShapes& shapes : profile.range()) {
    if (!(subject.inputs && shapes == given) && std::ranges::count(subject.shapes, shapes) == 0) {
      subject.shapes.push_back(shapes);
    }
  }
  if (profile.trtexec_flags().empty()) {
    subject.shapes.clear();
  }
}

EngineCases::EngineCases(const WholeModel& whole)
    : plugins_(whole.subject.setup), own_run_{whole.subject.model, "plugsmith's own run"} {
  const Subject& subject = whole.subject;
  const onnx::ModelProto& proto = subject.model.proto;
  const Originals originals(subject.originals);
  const model::TensorNames unknowable = model::downstream_of(proto, [&](const onnx::NodeProto& node) {
    const onnx::FunctionProto* replaced = originals.find(node);
    return model::is_random(node) || is_opaque(node, plugins_, subject.registry.operators) ||
           (replaced != nullptr && model::any_node(replaced->node(), model::is_random));
  });
  model::TensorNames names;
  std::vector<std::string> left_out;
  for (const std::string& name : output_names(proto.graph())) {
    if (!unknowable.contains(name)) {
      names.insert(name);
    } else if (!subject.reference.values || !subject.reference.values->contains(name)) {
      left_out.push_back(name);
    }
  }
  for (const Baseline* baseline :
       {whole.baseline && !whole.is_requantized ? &*whole.baseline : &own_run_, &std::as_const(own_run_)}) {
    if (found_.cases.empty() && !runner_.emplace(*baseline, subject, plugins_, names).names().empty()) {
      found_ = find_model_cases(whole, *runner_, plugins_, 1);
    }
  }
  if (found_.cases.empty()) {
    const runtime::InputShapes shapes =
        subject.shapes.empty() ? runtime::plausible_shapes(proto.graph()) : subject.shapes[0];
    found_.cases.push_back(
        {subject.inputs ? *subject.inputs : runtime::invent_inputs(proto.graph(), shapes, 0), {}, !subject.inputs});
    found_.obstacle = subject.reference.values ? "" : found_.obstacle;
  }
  if (!left_out.empty()) {
    found_.obstacle =
        fmt::format("the values of {} are random, or only TensorRT can compute them", quote_all(left_out));
  }
}

std::vector<Arrays> EngineCases::inputs() const {
  std::vector<Arrays> all;
  std::ranges::transform(found_.cases, std::back_inserter(all), &ModelCase::inputs);
  return all;
}

std::string engine_obstacle(const WholeModel& whole, runtime::TensorRt& tensorrt, bool must_build) {
  if (!tensorrt.runs_on(whole.subject.setup.on_gpu)) {
    return "TensorRT runs one only on a GPU";
  }
  if (whole.subject.incomplete) {
    return "the model has unresolved nodes";
  }
  const auto& found = tensorrt.find();
  if (!found || !found->has_bindings) {
    return "this Python has no TensorRT";
  }
  const target::Target release = found->release();
  if (release.lacks({8, 5})) {
    return "Polygraphy runs engines only from TensorRT 8.5 on";
  }
  if (must_build && !found->builds) {
    return found->package + " cannot build one; add --engine FILE";
  }
  if (must_build && whole.target && !found->suits(*whole.target)) {
    return fmt::format("the folder is not for the installed TensorRT {}", release.text);
  }
  return "";
}

void check_engine(const WholeModel& whole, runtime::TensorRt& tensorrt, const EngineSettings& engine,
                  const Settings& settings, Result& result) {
  const std::string obstacle = engine_obstacle(whole, tensorrt, engine.file.empty());
  if (!obstacle.empty() || !result.findings.empty()) {
    result.engine = {.status = "skipped", .reason = obstacle.empty() ? "a check has failed without it" : obstacle};
    return;
  }
  result.needs_engine = true;
  try {
    result.engine = isolate([&] { return Json(compare_engine(whole, tensorrt, engine, settings, result)); });
  } catch (const Fault& fault) {
    result.engine.fail("engine", fault.what());
  }
  whole.subject.python->stop();
  if (result.engine.status == "failed") {
    result.findings.push_back({"", "engine", result.engine.reason, result.engine.picture});
  }
}

Json time_engine(WholeModel whole, runtime::TensorRt& tensorrt, const EngineSettings& engine,
                 const runtime::Profile& profile) {
  Subject& subject = whole.subject;
  const runtime::InputShapes& optimum = profile.range()[1];
  if (!subject.inputs || !runtime::Profile(subject.model.proto.graph(), {}, optimum).holds(shapes_of_inputs(subject))) {
    subject.inputs.reset();
    subject.shapes = {optimum};
  }
  Json timing = isolate([&] {
    const Arrays inputs = subject.inputs ? *subject.inputs : EngineCases(whole).inputs().front();
    return tensorrt.time(engine.file, subject.setup.libraries, inputs, engine.effort, *subject.python);
  });
  subject.python->stop();
  return timing;
}

}  // namespace plugsmith::checks

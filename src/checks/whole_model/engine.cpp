// Runs a whole engine in the user's TensorRT, and compares its outputs with the original model's.
#include "base/text.h"
#include "checks/whole_model/outputs.h"
#include "checks/whole_model/whole_model.h"
#include "model/definitions.h"

namespace plugsmith::checks {
namespace {

/// Why no engine can run. Empty if one can.
std::string engine_obstacle(const WholeModel& whole, const Result& result, runtime::TensorRt& tensorrt,
                            bool must_build) {
  if (!whole.subject.setup.on_gpu) {
    return "TensorRT runs one only on a GPU";
  }
  if (whole.subject.incomplete) {
    return "the model has unresolved nodes";
  }
  if (!result.findings.empty()) {
    return "a check has failed without it";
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

class EngineCheck {
 public:
  EngineCheck(const WholeModel& whole, runtime::TensorRt& tensorrt, const EngineSettings& engine,
              const Settings& settings, const Result& result)
      : whole_(whole),
        subject_(whole.subject),
        tensorrt_(tensorrt),
        engine_(engine),
        plugins_(subject_.setup),
        flags_(runtime::BuilderFlags::choose(subject_.model, subject_.registry.operators,
                                             tensorrt.find().value().release(), engine.precision)),
        judge_(subject_, "the engine", settings.tolerance, std::max(flags_.precision(), whole.precision)),
        own_run_{subject_.model, "plugsmith's own run"} {
    judge_.admit_evaluator(result);
  }

  OutputCheck run() {
    const ModelCases found = find_cases();
    std::vector<Arrays> inputs;
    for (const ModelCase& test : found.cases) {
      inputs.push_back(test.inputs);
    }
    OutputCheck& check = judge_.check();
    std::vector<Arrays> outputs;
    try {
      outputs = run_engine(inputs);
    } catch (const Error& error) {
      check.fail("engine", error.what());
      return check;
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (!judge_.judge(outputs[index], found.cases[index], &runner_.value())) {
        check.reason +=
            ". Likely fix: replace the TensorRT layer that is at fault with `build -n`, or build in a wider type";
        return check;
      }
    }
    if (check.status.empty() || !found.obstacle.empty()) {
      check.status = "skipped";
      check.reason = "it ran, but " + found.obstacle;
    }
    return check;
  }

 private:
  /// At least one, though that may have no expected values. The obstacle says what will not be compared.
  ModelCases find_cases() {
    const onnx::ModelProto& proto = subject_.model.proto;
    const Originals originals(subject_.originals);
    const model::TensorNames unknowable = model::downstream_of(proto, [&](const onnx::NodeProto& node) {
      const onnx::FunctionProto* replaced = originals.find(node);
      return model::is_random(node) || is_opaque(node, plugins_, subject_.registry.operators) ||
             (replaced != nullptr && model::any_node(replaced->node(), model::is_random));
    });
    model::TensorNames names;
    std::vector<std::string> left_out;
    for (const std::string& name : output_names(proto.graph())) {
      if (!unknowable.contains(name)) {
        names.insert(name);
      } else if (!subject_.reference.values || !subject_.reference.values->contains(name)) {
        left_out.push_back(name);
      }
    }
    ModelCases found;
    for (const Baseline* baseline :
         {whole_.baseline && !whole_.is_requantized ? &*whole_.baseline : &own_run_, &std::as_const(own_run_)}) {
      if (found.cases.empty() && !runner_.emplace(*baseline, subject_, plugins_, names).names().empty()) {
        found = find_model_cases(whole_, *runner_, plugins_, 1);
      }
    }
    if (found.cases.empty()) {
      const runtime::InputShapes shapes =
          subject_.shapes.empty() ? runtime::plausible_shapes(proto.graph()) : subject_.shapes[0];
      found.cases.push_back({subject_.inputs ? *subject_.inputs : runtime::invent_inputs(proto.graph(), shapes, 0),
                             {},
                             !subject_.inputs});
      found.obstacle = subject_.reference.values ? "" : found.obstacle;
    }
    if (!left_out.empty()) {
      found.obstacle =
          fmt::format("the values of {} are random, or only TensorRT can compute them", quote_all(left_out));
    }
    return found;
  }

  std::vector<Arrays> run_engine(const std::vector<Arrays>& inputs) {
    const ScratchFolder scratch(fs::temp_directory_path());
    const fs::path file = engine_.file.empty() ? scratch.path() / "engine" : engine_.file;
    if (engine_.file.empty()) {
      note("building an engine to check; --no-engine leaves that out");
      tensorrt_.build(network_of(subject_), profile_for(inputs), flags_, engine_.effort, file);
    }
    note("running the engine");
    return tensorrt_.run(file, subject_.setup.libraries, inputs, *subject_.python);
  }

  /// The least that holds all the inputs.
  runtime::Profile profile_for(const std::vector<Arrays>& all) const {
    const onnx::GraphProto& graph = subject_.model.proto.graph();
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

  const WholeModel& whole_;
  const Subject& subject_;
  runtime::TensorRt& tensorrt_;
  const EngineSettings& engine_;
  runtime::Plugins plugins_;
  runtime::BuilderFlags flags_;
  OutputJudge judge_;
  Baseline own_run_;
  std::optional<BaselineRunner> runner_;
};

}  // namespace

runtime::Network network_of(const Subject& subject) {
  runtime::Network network{subject.model.path, subject.setup.libraries};
  model::for_each_node(subject.model.proto.graph().node(), [&](const onnx::NodeProto& node) {
    // TensorRT 8 imports RoiAlign as a plugin of its own.
    network.plugins_without_libraries += node.domain() == model::kPluginDomain || node.op_type() == "RoiAlign" ? 1 : 0;
  });
  return network;
}

void check_engine(const WholeModel& whole, runtime::TensorRt& tensorrt, const EngineSettings& engine,
                  const Settings& settings, Result& result) {
  if (const std::string obstacle = engine_obstacle(whole, result, tensorrt, engine.file.empty()); !obstacle.empty()) {
    result.engine = {.status = "skipped", .reason = obstacle};
    return;
  }
  result.needs_engine = true;
  try {
    result.engine = isolate([&] { return Json(EngineCheck(whole, tensorrt, engine, settings, result).run()); });
  } catch (const Fault& fault) {
    result.engine.fail("engine", fault.what());
  }
  whole.subject.python->stop();
  if (result.engine.status == "failed") {
    result.findings.push_back({"", "engine", result.engine.reason, result.engine.picture});
  }
}

}  // namespace plugsmith::checks

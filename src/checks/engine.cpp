#include "checks/engine.h"

#include "base/text.h"
#include "host/runner.h"
#include "host/tensorrt.h"
#include "model/definitions.h"
#include "model/node.h"

namespace plugsmith::checks {
namespace {

/// TensorRT's own layers fuse, reorder their sums, and multiply float32 in TF32.
constexpr double kEngineSlack = 20;

bool draws_at_random(const host::Subject& subject) {
  const auto draws = [](const auto& body) { return model::any_node(body.node(), model::is_random); };
  return draws(subject.model.proto.graph()) || std::ranges::any_of(subject.model.proto.functions(), draws) ||
         std::ranges::any_of(subject.originals.functions(), draws);
}

/// Empty if there is none.
std::string engine_obstacle(const host::Subject& subject, const Result& result, host::TensorRt& tensorrt,
                            bool must_build) {
  if (!subject.setup.on_gpu) {
    return "TensorRT runs one only on a GPU";
  }
  if (!result.findings.empty() || subject.incomplete) {
    return subject.incomplete ? "the model has unresolved nodes" : "a plugin has failed without it";
  }
  if (draws_at_random(subject)) {
    return "the model draws random numbers";
  }
  const auto found = tensorrt.find();
  return !found || !found->package.starts_with("tensorrt") ? "this Python has no TensorRT"
         : must_build && !found->builds                    ? found->package + " cannot build one; add --engine FILE"
                                                           : "";
}

/// The middle of the flagged shapes is the optimum, if there is one.
host::Arrays engine_inputs(const host::Subject& subject) {
  const onnx::GraphProto& graph = subject.model.proto.graph();
  if (subject.inputs) {
    return *subject.inputs;
  }
  return host::invent_inputs(
      graph, subject.shapes.empty() ? host::plausible_shapes(graph) : subject.shapes[subject.shapes.size() / 2], 0);
}

/// {"reference", "error", "message"}, where the last is empty if all agree.
Json judge_engine(const host::Subject& subject, const host::Arrays& inputs, const host::Arrays& outputs,
                  Tolerance tolerance) {
  host::Python python;
  const std::vector<std::string> names = host::output_names(subject.model.proto.graph());
  host::Arrays expected = subject.reference.evaluate(names, inputs, subject.inputs.has_value(), python);
  std::erase_if(expected, [&](const auto& entry) { return std::ranges::count(names, entry.first) == 0; });
  const std::string reference = expected.empty() ? "plugsmith's own run" : subject.reference.name();
  if (expected.empty()) {
    const host::Plugins plugins(subject.setup);
    expected = host::Runner(subject.model, plugins, python).run(inputs);
  }
  tolerance.slack = kEngineSlack;
  double error = 0;
  std::string message;
  for (const auto& [name, array] : expected) {
    const Comparison one =
        outputs.contains(name) ? compare(outputs.at(name), array, tolerance) : Comparison{0, "shape", "is missing"};
    error = std::max(error, one.max_abs_error);
    if (!one.kind.empty() && message.empty()) {
      message = fmt::format("against {}, the engine's output {} {}", reference, quote(name), one.message);
    }
  }
  return {{"reference", reference}, {"error", error}, {"message", message}};
}

void fail_engine(Result& result, const std::string& message) {
  result.engine = {"failed"};
  result.findings.push_back({"", "engine", message});
}

}  // namespace

void check_engine(const host::Subject& subject, const fs::path& engine, const Settings& settings, Result& result) {
  host::TensorRt tensorrt;
  if (const std::string obstacle = engine_obstacle(subject, result, tensorrt, engine.empty()); !obstacle.empty()) {
    result.engine = {"skipped", obstacle};
    return;
  }
  bool is_running = false;
  try {
    const host::Arrays inputs = engine_inputs(subject);
    const ScratchFolder scratch(fs::temp_directory_path());
    const fs::path file = engine.empty() ? scratch.path() / "engine" : engine;
    if (engine.empty()) {
      note("building an engine to check; --no-engine leaves that out");
      tensorrt.build({subject.model.path, subject.setup.libraries}, host::Profile::of(inputs), file);
    }
    is_running = true;
    const host::Arrays outputs = tensorrt.run(file, subject.setup.libraries, inputs);
    is_running = false;
    const Json verdict = isolate([&] { return judge_engine(subject, inputs, outputs, settings.tolerance); });
    if (const std::string message = verdict["message"]; !message.empty()) {
      return fail_engine(result,
                         message + ". Likely fix: if it is only the engine's lower precision, set --rtol and --atol");
    }
    result.engine = {"passed", "", verdict["reference"], verdict["error"]};
  } catch (const Error& error) {
    if (is_running && !engine.empty()) {
      return fail_engine(result, error.what());
    }
    result.engine = {"skipped", error.what()};
  }
}

}  // namespace plugsmith::checks

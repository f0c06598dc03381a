#include "cli/engine.h"

#include "base/text.h"
#include "cli/devices.h"
#include "project/folder.h"

namespace plugsmith::cli {

checks::EngineSettings engine_settings(const Arguments& arguments) {
  checks::EngineSettings settings{.file = arguments.engine, .effort = arguments.effort};
  if (arguments.fp16 || arguments.bf16) {
    settings.precision = arguments.fp16 ? host::Precision::kFloat16 : host::Precision::kBfloat16;
  }
  return settings;
}

EngineBuild::EngineBuild(const Arguments& arguments) : arguments_(arguments) {
  const fs::path file = fs::weakly_canonical(fs::absolute(arguments.engine));
  if (fs::is_directory(file) || file == fs::weakly_canonical(fs::absolute(arguments.output)) ||
      file.extension() == ".onnx" || file.extension() == ".so") {
    throw Error("--engine: expected a file of its own, such as model.engine, but got {}", arguments.engine);
  }
  if (const auto& found = tensorrt_.find()) {
    installation_ = *found;
  }
}

target::Target EngineBuild::target(const target::Target& named) const {
  if (!installation_.builds) {
    return named;
  }
  target::Target installed = installation_.release();
  if (named.text == "any" && installed.oldest < named.oldest) {
    note(fmt::format("the target is the installed TensorRT {}", installed.text));
    return installed;
  }
  if (named.is_legacy() != installed.is_legacy()) {
    throw Error("--engine: the installed TensorRT is {}, which cannot load a library for {}; use --trt installed",
                installation_.version, named.text);
  }
  return named;
}

void EngineBuild::expect_fit(const host::Profile& profile) {
  profile.expect_complete("--engine");
  // All but TensorRT-RTX may time a plugin while they build, and would hand the emulator the GPU's memory.
  if (!tensorrt_.expect_builder("--engine").is_rtx && (arguments_.device == "cpu" || !project::find_nvcc())) {
    throw Error("--engine needs the GPU's library, but this would build only the emulator's; {}",
                arguments_.device == "cpu" ? "leave out --device cpu" : "install the CUDA toolkit");
  }
}

void EngineBuild::make(checks::WholeModel whole, const host::Profile& profile, checks::Result& result) {
  host::Subject& subject = whole.subject;
  if (subject.incomplete || !result.findings.empty()) {
    result.engine = {.status = "skipped",
                     .reason = subject.incomplete ? "it was not built, since nodes are unresolved"
                                                  : "it was not built, since a check failed"};
    return;
  }
  const fs::path folder = fs::absolute(arguments_.output);
  subject.model.path = folder / project::kModelFile;  // Its external data has moved.
  subject.setup = {{arguments_.plugins.begin(), arguments_.plugins.end()},
                   arguments_.device != "cpu" && host::probe_gpu()};
  for (const char* name : {project::kGpuLibrary, project::kEmulatorLibrary}) {
    if (fs::exists(folder / name)) {
      subject.setup.libraries.insert(subject.setup.libraries.begin(), folder / name);
      break;
    }
  }
  const checks::EngineSettings settings = engine_settings(arguments_);
  note("building the engine");
  try {
    tensorrt_.build(checks::network_of(subject), profile,
                    host::BuilderFlags::choose(subject.model, installation_.release(), settings.precision),
                    settings.effort, settings.file);
  } catch (const Error& error) {
    result.engine.fail("engine", error.what());
    result.findings.push_back({"", "engine", error.what()});
    return;
  }
  result.engine_file = arguments_.engine;
  if (arguments_.no_check) {
    result.engine = {.status = "skipped", .reason = "--no-check was given"};
    return;
  }

  // It runs on the user's inputs, and on generated ones at the other points of its profile.
  const host::InputShapes given =
      subject.inputs ? host::shapes_of(subject.model.proto.graph(), *subject.inputs) : host::InputShapes();
  if (subject.inputs && !profile.holds(given)) {
    subject.inputs.reset();
  }
  subject.shapes.clear();
  for (const host::InputShapes& shapes : profile.range()) {
    if (!(subject.inputs && shapes == given) && std::ranges::count(subject.shapes, shapes) == 0) {
      subject.shapes.push_back(shapes);
    }
  }
  if (profile.trtexec_flags().empty()) {
    subject.shapes.clear();
  }
  checks::check_engine(whole, tensorrt_, settings, arguments_.checks, result);
}

Json ask_parser(const Arguments& arguments, const plan::Survey& survey) {
  host::TensorRt tensorrt;
  tensorrt.expect_builder("--parser");
  Json answer = tensorrt.parse({arguments.subject, {arguments.plugins.begin(), arguments.plugins.end()}});
  for (Json& error : answer["errors"]) {
    const std::string name = error["name"];
    error["listed"] = std::ranges::any_of(survey.needs, [&](const plan::Need& need) {
      return need.problem && error["op_type"] == need.op_type && (name == need.name || name.empty());
    });
  }
  return answer;
}

}  // namespace plugsmith::cli

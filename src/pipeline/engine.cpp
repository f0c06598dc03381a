#include "pipeline/engine.h"

#include "base/text.h"
#include "pipeline/devices.h"
#include "project/folder.h"

namespace plugsmith::pipeline {
namespace {

runtime::Precision precision_of(const Options& options) {
  if (options.fp16 || options.bf16) {
    return options.fp16 ? runtime::Precision::kFloat16 : runtime::Precision::kBfloat16;
  }
  return runtime::Precision::kFloat32;
}

}  // namespace

runtime::Precision precision_for(const Options& options, const target::Target& target) {
  if (options.bf16 && target.lacks({9, 0})) {
    throw Error("--bf16: TensorRT {} has no bfloat16; use --fp16", target.text);
  }
  return target.is_legacy() ? runtime::Precision::kFloat32 : precision_of(options);
}

/// Where the model has been converted, the builder needs no flag to lower its layers.
checks::EngineSettings engine_settings(const Options& options, const checks::WholeModel& whole) {
  const bool needs_flag = (options.fp16 || options.bf16) && whole.precision == runtime::Precision::kFloat32;
  return {options.engine, needs_flag ? precision_of(options) : runtime::Precision::kTf32, options.effort};
}

EngineBuild::EngineBuild(const Options& options, const fs::path& folder)
    : options_(options), folder_(fs::absolute(folder)) {
  const fs::path file = fs::weakly_canonical(fs::absolute(options.engine));
  if (fs::is_directory(file) || file == fs::weakly_canonical(folder_) || file.extension() == ".onnx" ||
      file.extension() == ".so") {
    throw Error("--engine: expected a file of its own, such as model.engine, but got {}", options.engine);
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

void EngineBuild::expect_fit(const runtime::Profile& profile) {
  profile.expect_complete("--engine");
  // All but TensorRT-RTX may time a plugin while they build, and would hand the emulator the GPU's memory.
  if (!tensorrt_.expect_builder("--engine").is_rtx &&
      !tensorrt_.runs_on(options_.device != "cpu" && project::find_nvcc())) {
    throw Error("--engine needs the GPU's library, but this would build only the emulator's; {}",
                options_.device == "cpu" ? "leave out --device cpu" : "install the CUDA toolkit");
  }
}

void EngineBuild::make(checks::WholeModel whole, const runtime::Profile& profile, const fs::path& ready,
                       bool is_checked, checks::Result& result) {
  checks::Subject& subject = whole.subject;
  if (result.engine.status == "failed") {
    return;
  }
  if (subject.incomplete || !result.findings.empty()) {
    result.engine = {.status = "skipped",
                     .reason = subject.incomplete ? "it was not built, since nodes are unresolved"
                                                  : "it was not built, since a check failed"};
    return;
  }
  subject.model.path = folder_ / project::kModelFile;  // Its external data has moved.
  subject.setup.libraries = {options_.plugins.begin(), options_.plugins.end()};
  subject.setup.on_gpu = options_.device != "cpu" && runtime::probe_gpu();
  for (const char* name : {project::kGpuLibrary, project::kEmulatorLibrary}) {
    if (fs::exists(folder_ / name)) {
      subject.setup.libraries.insert(subject.setup.libraries.begin(), folder_ / name);
      break;
    }
  }
  const checks::EngineSettings settings = engine_settings(options_, whole);
  try {
    if (ready.empty()) {
      note("building the engine");
      tensorrt_.build(checks::network_of(subject), profile,
                      runtime::BuilderFlags::choose(subject.model, subject.registry.operators, installation_.release(),
                                                    settings.precision),
                      settings.effort, settings.file);
    } else {
      replace_file(settings.file, [&](const fs::path& partial) {
        fs::copy_file(ready, partial, fs::copy_options::overwrite_existing);
      });
    }
  } catch (const Error& error) {
    result.engine.fail("engine", error.what());
    result.findings.push_back({"", "engine", error.what()});
    return;
  }
  result.engine_file = options_.engine;
  if (!is_checked) {
    result.engine = {.status = "skipped", .reason = "--no-check was given"};
    return;
  }

  checks::keep_to_profile(profile, subject);
  checks::check_engine(whole, tensorrt_, settings, options_.checks, result);
}

Json ask_parser(const fs::path& model, const Options& options, const plan::Plan& plan) {
  runtime::TensorRt tensorrt;
  tensorrt.expect_builder("--parser");
  Json answer = tensorrt.parse({model, {options.plugins.begin(), options.plugins.end()}});
  for (Json& error : answer["errors"]) {
    const std::string name = error["name"];
    error["listed"] = std::ranges::any_of(plan.diagnoses, [&](const plan::Diagnosis& diagnosis) {
      return diagnosis.problem && error["op_type"] == diagnosis.op_type && (name == diagnosis.name || name.empty());
    });
  }
  return answer;
}

}  // namespace plugsmith::pipeline

#include "pipeline/folder.h"

#include "base/text.h"
#include "project/build_library.h"
#include "project/folder.h"
#include "project/libraries.h"
#include "project/original.h"

namespace plugsmith::pipeline {

Folder::Folder(fs::path path, const Options& options)
    : options_(options),
      path_(std::move(path)),
      report_(project::read_report(path_)),
      model_(model::load(path_ / project::kModelFile)),
      specs_(options.specs, project::read_stored_specs(path_)) {}

target::Target Folder::target() const { return target::Target::parse(report_.value("tensorrt", "any")); }

runtime::Precision Folder::precision() const {
  const Json name = report_.value("precision", Json());
  if (name.is_null()) {
    return runtime::Precision::kFloat32;
  }
  return name == "fp16" ? runtime::Precision::kFloat16 : runtime::Precision::kBfloat16;
}

runtime::InputShapes Folder::usual_shapes() const {
  const std::string text = report_.value("usual_shapes", "");
  return text.empty() ? runtime::InputShapes()
                      : runtime::parse_shapes(model_.proto.graph(), text, project::kReportFile);
}

checks::Baseline Folder::baseline() const {
  if (std::optional<model::Model> original = project::load_original(path_, model_)) {
    return {std::move(*original)};
  }
  const bool has_rewrites = !report_.value("rewritten", Json::array()).empty();
  return {.model = model_,
          .name = "the replaced nodes",
          .uses_stored_nodes = true,
          .gap = has_rewrites ? fmt::format("nodes were rewritten, and the folder has no {}; pass --reference",
                                            project::kOriginalGraphFile)
                              : ""};
}

std::optional<std::string> Folder::choose_gpu(const std::string& device) const {
  const auto gpu = device != "cpu" ? runtime::probe_gpu() : std::nullopt;
  if (device == "gpu" && !gpu) {
    throw Error("this needs a GPU, but the NVIDIA driver finds none; `run` and `check` also work with --device cpu");
  }
  return gpu && (device == "gpu" || fs::exists(path_ / project::kGpuLibrary) || project::find_nvcc()) ? gpu
                                                                                                      : std::nullopt;
}

runtime::Setup Folder::setup_on(const std::optional<std::string>& gpu) const {
  runtime::Setup setup{{options_.plugins.begin(), options_.plugins.end()}, gpu.has_value()};
  if (report_["plugins"].empty()) {
    return setup;
  }
  const char* name = gpu ? project::kGpuLibrary : project::kEmulatorLibrary;
  fs::path library = path_ / name;
  const bool is_stale = project::is_stale(path_, report_, name);
  if (is_stale) {
    note(fmt::format(
        "warning: the sources have changed since {} was built, so they are used; `plugsmith check` renews it",
        library.string()));
  }
  if (is_stale || !fs::exists(library)) {
    library = project::compile(project::read_sources(path_),
                               {gpu ? project::gpu_toolchain({*gpu}) : project::emulator_toolchain()})[0];
  }
  setup.libraries.insert(setup.libraries.begin(), library);
  return setup;
}

void Folder::renew_libraries(const std::optional<std::string>& gpu) {
  for (const std::string name : {project::kGpuLibrary, project::kEmulatorLibrary}) {
    if (!project::is_stale(path_, report_, name)) {
      continue;
    }
    const FolderLock lock(path_);
    if (const Json now = project::read_report(path_); now.value("files", Json()) != report_.value("files", Json())) {
      throw Error("{}: another command has just written it; run this one again", path_.string());
    }
    // A library of the user's may be for another machine, so it is only compiled again if it is the one to run.
    const bool is_for_gpu = name == project::kGpuLibrary;
    const bool is_own = project::is_own_library(path_, report_, name);
    if (is_for_gpu != gpu.has_value() && !(is_for_gpu && is_own && project::find_nvcc())) {
      project::set_aside(path_ / name);
      continue;
    }
    std::vector<std::string> architectures = is_own ? report_.value("architectures", Json::array()) : Json::array();
    if (gpu && architectures.empty()) {
      architectures.push_back(*gpu);
    }
    const project::Files sources = project::read_sources(path_);
    const project::Toolchain toolchain =
        is_for_gpu
            ? project::gpu_toolchain(project::parse_architectures(fmt::format("{}", fmt::join(architectures, ","))))
            : project::emulator_toolchain();
    if (is_for_gpu) {
      report_["architectures"] = architectures;
    }
    project::renew_library(path_, report_, name, project::compile(sources, {toolchain})[0], sources);
  }
}

checks::Subject Folder::subject(const std::string& device, const std::vector<std::string>& kinds, bool renews) {
  checks::Subject subject{.model = model_, .registry = registry(), .incomplete = !report_["unresolved"].empty()};
  if (!report_["plugins"].empty()) {
    subject.originals = model::load(path_ / project::kOriginalsFile).proto;
  }
  for (const std::string& kind : kinds) {
    if (const Json shapes = report_["shapes"][kind]; shapes.is_string() && options_.inputs.empty()) {
      subject.shapes.push_back(runtime::parse_shapes(model_.proto.graph(), shapes, project::kReportFile));
    }
  }
  const std::optional<std::string> gpu = choose_gpu(device);
  if (renews) {
    renew_libraries(gpu);
  }
  subject.setup = setup_on(gpu);
  return subject;
}

}  // namespace plugsmith::pipeline

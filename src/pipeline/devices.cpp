#include "pipeline/devices.h"

#include "base/error.h"
#include "base/text.h"
#include "project/cache.h"
#include "project/folder.h"
#include "runtime/clients/tensorrt.h"
#include "runtime/plugins.h"

namespace plugsmith::pipeline {

target::Target target_of(const Options& options) {
  if (options.tensorrt != "installed") {
    return target::Target::parse(options.tensorrt);
  }
  const auto found = runtime::TensorRt().find(false);
  if (!found) {
    throw Error(
        "--trt installed: there is no tensorrt package in this Python, and no libnvinfer; name the release, such as "
        "--trt 10.3");
  }
  return target::Target::parse(found->version);
}

plan::Options plan_options(const Options& options, plan::Options given) {
  given.target = target_of(options);
  given.served = runtime::list_plugins({options.plugins.begin(), options.plugins.end()});
  return given;
}

Devices choose_devices(const Options& options, const target::Target& target, const BuildOptions& build) {
  Devices devices;
  devices.has_gpu_library = options.device == "gpu" || (options.device == "auto" && project::find_nvcc());
  const auto gpu = devices.has_gpu_library ? runtime::probe_gpu() : std::nullopt;
  if (!build.architectures.empty()) {
    devices.architectures = project::parse_architectures(build.architectures);
  } else {
    devices.architectures = gpu ? std::vector{*gpu} : project::default_architectures(target);
  }
  devices.check_on_gpu = gpu.has_value();
  if (devices.has_gpu_library) {
    devices.toolchains.push_back(project::gpu_toolchain(devices.architectures));
    devices.files.emplace_back(project::kGpuLibrary);
  } else if (options.device == "auto") {
    note("warning: there is no nvcc, so only the emulator's library is built");
  }
  if (options.device == "gpu" && !gpu && !build.no_check) {
    throw Error("--device gpu checks on a GPU, but the NVIDIA driver finds none; add --no-check, or use --device auto");
  }
  if (!devices.has_gpu_library || (!gpu && !build.no_check)) {
    devices.toolchains.push_back(project::emulator_toolchain());
    devices.files.emplace_back(project::kEmulatorLibrary);
  }
  return devices;
}

project::Files sources_for(const std::vector<plan::Plugin>& plugins, const std::string& name_space,
                           const GivenSpecs& specs, const target::Target& target, const BuildOptions& how,
                           const std::vector<std::string>& architectures) {
  project::Files sources = project::library_sources(plugins, name_space, target);
  if (!how.plan.all_variants) {
    project::leave_out_unused_variants(sources, plugins, target);
  }
  sources.merge(specs.sources(plugins, architectures));
  return sources;
}

std::vector<fs::path> compile_for(Devices& devices, const project::Files& sources) {
  const auto is_kernel_of_spec = [](const auto& file) { return file.first.starts_with(project::kUserFolder); };
  if (std::ranges::none_of(sources, is_kernel_of_spec) || devices.files.back() != project::kEmulatorLibrary) {
    return project::compile(sources, devices.toolchains);
  }
  std::vector<fs::path> libraries =
      project::compile(sources, {devices.toolchains.begin(), devices.toolchains.end() - 1});
  try {
    libraries.push_back(project::compile(sources, {devices.toolchains.back()})[0]);
  } catch (const Error& error) {
    const char* limit =
        "the emulator takes plain C++: start kernels with `launch`, not <<< >>>, and include no header of CUDA's";
    if (libraries.empty()) {
      throw Error("{}Note that {}", error.what(), limit);
    }
    note(fmt::format("warning: the kernels compile with nvcc only, so they cannot be run without a GPU ({})", limit));
    devices.toolchains.pop_back();
    devices.files.pop_back();
  }
  return libraries;
}

checks::Settings check_settings(const Options& options, const std::string& sources) {
  checks::Settings settings = options.checks;
  settings.failures = project::Cache().folder() / "cases";
  settings.sources = sources;
  return settings;
}

void read_inputs(const Options& options, checks::Subject& subject) {
  if (!options.inputs.empty()) {
    subject.inputs = runtime::load_inputs(subject.model.proto.graph(), options.inputs, *subject.python);
  }
}

runtime::ShapeRange flagged_range(const Options& options, const onnx::GraphProto& graph) {
  runtime::ShapeRange range;
  for (size_t kind = 0; kind < kShapeKinds.size(); ++kind) {
    if (const std::string& text = options.shapes.at(kind); !text.empty()) {
      range.at(kind) = runtime::parse_shapes(graph, text, fmt::format("--{}-shapes", kShapeKinds.at(kind)));
    }
  }
  return range;
}

std::vector<runtime::InputShapes> flagged_shapes(const Options& options, const onnx::GraphProto& graph) {
  std::vector<runtime::InputShapes> all;
  for (const runtime::InputShapes& shapes : flagged_range(options, graph)) {
    if (!shapes.empty() && (all.empty() || all.back() != shapes)) {
      all.push_back(shapes);
    }
  }
  return all;
}

}  // namespace plugsmith::pipeline

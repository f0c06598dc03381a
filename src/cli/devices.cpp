#include "cli/devices.h"

#include "base/error.h"
#include "base/text.h"
#include "host/plugins.h"
#include "host/tensorrt.h"
#include "project/cache.h"
#include "project/folder.h"

namespace plugsmith::cli {

target::Target target_of(const Arguments& arguments) {
  if (arguments.tensorrt != "installed") {
    return target::Target::parse(arguments.tensorrt);
  }
  const auto found = host::TensorRt().find(false);
  if (!found) {
    throw Error(
        "--trt installed: there is no tensorrt package in this Python, and no libnvinfer; name the release, such as "
        "--trt 10.3");
  }
  return target::Target::parse(found->version);
}

plan::Selection selection_of(const Arguments& arguments) {
  return {target_of(arguments), host::list_plugins({arguments.plugins.begin(), arguments.plugins.end()}),
          arguments.op_types,   arguments.node_names,
          arguments.optimize,   arguments.portable};
}

Devices choose_devices(const Arguments& arguments, const target::Target& target) {
  Devices devices;
  devices.has_gpu_library = arguments.device == "gpu" || (arguments.device == "auto" && project::find_nvcc());
  const auto gpu = devices.has_gpu_library ? host::probe_gpu() : std::nullopt;
  devices.architectures = !arguments.architectures.empty() ? project::parse_architectures(arguments.architectures)
                          : gpu                            ? std::vector{*gpu}
                                                           : project::default_architectures(target);
  devices.check_on_gpu = gpu.has_value();
  if (devices.has_gpu_library) {
    devices.toolchains.push_back(project::gpu_toolchain(devices.architectures));
    devices.files.emplace_back(project::kGpuLibrary);
  } else if (arguments.device == "auto") {
    note("warning: there is no nvcc, so only the emulator's library is built");
  }
  if (arguments.device == "gpu" && !gpu && !arguments.no_check) {
    throw Error("--device gpu checks on a GPU, but the NVIDIA driver finds none; add --no-check, or use --device auto");
  }
  if (!devices.has_gpu_library || (!gpu && !arguments.no_check)) {
    devices.toolchains.push_back(project::emulator_toolchain());
    devices.files.emplace_back(project::kEmulatorLibrary);
  }
  return devices;
}

std::vector<fs::path> compile_for(Devices& devices, const project::Files& sources) {
  const auto is_users = [](const auto& file) { return file.first.starts_with(project::kUserFolder); };
  if (std::ranges::none_of(sources, is_users) || devices.files.back() != project::kEmulatorLibrary) {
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

checks::Settings check_settings(const Arguments& arguments, const std::string& sources) {
  checks::Settings settings = arguments.checks;
  settings.failures = project::Cache().folder() / "cases";
  settings.sources = sources;
  return settings;
}

void read_inputs(const Arguments& arguments, host::Subject& subject) {
  if (!arguments.inputs.empty()) {
    subject.inputs = host::load_inputs(subject.model.proto.graph(), arguments.inputs, *subject.python);
  }
}

host::ShapeRange flagged_range(const Arguments& arguments, const onnx::GraphProto& graph) {
  host::ShapeRange range;
  for (size_t kind = 0; kind < kShapeKinds.size(); ++kind) {
    if (const std::string& text = arguments.shapes.at(kind); !text.empty()) {
      range.at(kind) = host::parse_shapes(graph, text, fmt::format("--{}-shapes", kShapeKinds.at(kind)));
    }
  }
  return range;
}

std::vector<host::InputShapes> flagged_shapes(const Arguments& arguments, const onnx::GraphProto& graph) {
  std::vector<host::InputShapes> all;
  for (const host::InputShapes& shapes : flagged_range(arguments, graph)) {
    if (!shapes.empty() && (all.empty() || all.back() != shapes)) {
      all.push_back(shapes);
    }
  }
  return all;
}

}  // namespace plugsmith::cli

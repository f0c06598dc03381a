#include "cli/devices.h"

#include "base/error.h"
#include "base/text.h"
#include "host/driver/device.h"
#include "project/cache.h"
#include "project/folder.h"

namespace plugsmith::cli {

Devices choose_devices(const Arguments& arguments) {
  Devices devices;
  devices.has_gpu_library = arguments.device == "gpu" || (arguments.device == "auto" && project::find_nvcc());
  const auto gpu = devices.has_gpu_library ? host::probe_gpu() : std::nullopt;
  devices.architectures = !arguments.architectures.empty() ? project::parse_architectures(arguments.architectures)
                          : gpu                            ? std::vector{*gpu}
                                                           : project::kDefaultArchitectures;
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

checks::Settings check_settings(const Arguments& arguments, const std::string& sources) {
  checks::Settings settings = arguments.checks;
  settings.failures = project::Cache().folder() / "cases";
  settings.sources = sources;
  return settings;
}

std::vector<host::InputShapes> flagged_shapes(const Arguments& arguments, const onnx::GraphProto& graph) {
  std::vector<host::InputShapes> all;
  for (size_t index = 0; index < kShapeKinds.size(); ++index) {
    if (!arguments.shapes.at(index).empty()) {
      const auto shapes =
          host::parse_shapes(graph, arguments.shapes.at(index), fmt::format("--{}-shapes", kShapeKinds.at(index)));
      if (all.empty() || all.back() != shapes) {
        all.push_back(shapes);
      }
    }
  }
  return all;
}

}  // namespace plugsmith::cli

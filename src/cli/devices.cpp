#include "cli/devices.h"

#include "base/error.h"
#include "base/text.h"
#include "host/driver/device.h"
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

}  // namespace plugsmith::cli

// Which libraries are made, and where and how they are checked, from the flags and from what the machine has.
#pragma once

#include <string>
#include <vector>

#include "cli/commands.h"
#include "host/inputs.h"
#include "project/toolchain.h"

namespace plugsmith::cli {

struct Devices {
  std::vector<std::string> architectures;
  std::vector<project::Toolchain> toolchains;  ///< The last is the one to check.
  std::vector<std::string> files;              ///< Where each one's library goes
  bool has_gpu_library = false;
  bool check_on_gpu = false;
};

Devices choose_devices(const Arguments& arguments);

/// `sources` is the output folder, if there is one.
checks::Settings check_settings(const Arguments& arguments, const std::string& sources);

/// From --min-shapes, --opt-shapes and --max-shapes.
std::vector<host::InputShapes> flagged_shapes(const Arguments& arguments, const onnx::GraphProto& graph);

}  // namespace plugsmith::cli

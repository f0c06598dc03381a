// Which libraries `build` makes, and where it checks them, from --device, --arch and what the machine has.
#pragma once

#include <string>
#include <vector>

#include "cli/commands.h"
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

}  // namespace plugsmith::cli

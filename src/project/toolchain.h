// The compilers, and the commands that build a library with them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "target/release.h"

namespace plugsmith::project {

using Command = std::vector<std::string>;

/// Commands run in a folder that holds src/. They still lack their inputs and "-o OUTPUT".
struct Toolchain {
  std::string label;                     ///< For progress: "sm_90", "emulator"
  std::string identity;                  ///< Changes whenever the compilers do, or the variables that they read
  std::vector<std::string> search_path;  ///< The folders in which the compiler looks for headers
  Command compile_kernel;
  Command compile_host;
  Command link;
  Command for_warpgroups = {};   ///< Added for a kernel that includes device/warpgroup.h
  std::string shared_part = {};  ///< A header that the flags leave out of the units, and that is compiled by itself
};

/// From PATH, $CUDA_HOME or the toolkit's usual place, or else from NVIDIA's wheel beside ours.
std::optional<fs::path> find_cuda_tool(const std::string& name);

/// $CUDACXX if that is set.
std::optional<fs::path> find_nvcc();

/// The first such as "12.2.0" after `marker` in what the program says of itself.
std::string version_of(const fs::path& program, std::string_view marker);

enum class Purpose { kUse, kDebug, kSanitize };

/// Code for each architecture, and PTX for the newest, from which the driver can serve later GPUs.
Toolchain gpu_toolchain(const std::vector<std::string>& architectures, Purpose purpose = Purpose::kUse);

/// Uses $CXX, or c++.
Toolchain emulator_toolchain(Purpose purpose = Purpose::kUse);

/// "87,90", also written "sm_87" or "8.7", as {"87", "90"} in ascending order.
std::vector<std::string> parse_architectures(const std::string& text);

/// For a machine without a GPU to ask. TensorRT 8 may come with CUDA 11.4, whose newest is the Orin's.
inline std::vector<std::string> default_architectures(const target::Target& target) {
  return {"75", "80", target.is_legacy() ? "87" : "90"};
}

}  // namespace plugsmith::project

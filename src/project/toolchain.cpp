#include "project/toolchain.h"

#include <set>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"

namespace plugsmith::project {
namespace {

constexpr const char* kExports = "--version-script=src/plugsmith/tensorrt/exports.map";

/// It runs in the root folder, so that the answer does not depend on the current one.
std::string ask(const Command& command) {
  const Outcome outcome = run_program(command, "/");
  if (outcome.failure) {
    throw Error("{} failed ({}); repair that compiler:\n{}", fmt::join(command, " "), *outcome.failure, outcome.output);
  }
  return outcome.output;
}

/// From what a preprocessor prints with -v, in which each folder is a line that starts with a space.
std::vector<std::string> search_path_in(const std::string& description) {
  std::vector<std::string> folders = {"src"};
  for (const std::string& line : split(description, '\n')) {
    if (std::error_code absent; line.starts_with(" /") && fs::is_directory(line.substr(1), absent)) {
      folders.push_back(line.substr(1));
    }
  }
  return folders;
}

Command operator+(Command command, const Command& more) {
  command.insert(command.end(), more.begin(), more.end());
  return command;
}

void check_architectures(const fs::path& nvcc, const std::vector<std::string>& architectures) {
  std::vector<std::string> known = split(ask({nvcc, "--list-gpu-code"}), '\n');
  std::erase(known, "");
  for (const std::string& architecture : architectures) {
    if (std::find(known.begin(), known.end(), "sm_" + architecture) == known.end()) {
      throw Error("--arch: {} builds for {}, but not for sm_{}; choose among those, or use another CUDA release",
                  nvcc.string(), fmt::join(known, " "), architecture);
    }
  }
}

}  // namespace

std::optional<fs::path> find_cuda_tool(const std::string& name) {
  const fs::path packages = fs::path(this_program()).parent_path().parent_path().parent_path();  // Of our wheel
  for (const fs::path& folder :
       {fs::path(), fs::path(environment("CUDA_HOME", "/usr/local/cuda")) / "bin", packages / "nvidia/cu13/bin"}) {
    if (std::optional<fs::path> found = find_program(folder / name)) {
      return found;
    }
  }
  return std::nullopt;
}

std::string version_of(const fs::path& program, std::string_view marker) {
  const Outcome outcome = run_program({program, "--version"});
  if (outcome.failure) {
    throw Error("{} --version failed ({}); repair it", program.string(), *outcome.failure);
  }
  const std::string& text = outcome.output;
  const size_t start = text.find_first_of("0123456789", text.find(marker));
  return start == std::string::npos ? "" : text.substr(start, text.find_first_not_of("0123456789.", start) - start);
}

std::optional<fs::path> find_nvcc() {
  if (const std::string chosen = environment("CUDACXX"); !chosen.empty()) {
    return find_program(chosen);
  }
  return find_cuda_tool("nvcc");
}

Toolchain gpu_toolchain(const std::vector<std::string>& architectures, Purpose purpose) {
  const auto nvcc = find_nvcc();
  if (!nvcc) {
    throw Error(
        "building for the GPU needs nvcc, but there is none in $CUDACXX, on PATH or in $CUDA_HOME; `pip install "
        "plugsmith[cuda]`, install the CUDA toolkit, or use --device cpu");
  }
  check_architectures(*nvcc, architectures);
  Command targets;
  for (const std::string& architecture : architectures) {
    const bool newest = architecture == architectures.back();
    targets.push_back(fmt::format(fmt::runtime(newest ? "-gencode=arch=compute_{0},code=[sm_{0},compute_{0}]"
                                                      : "-gencode=arch=compute_{0},code=sm_{0}"),
                                  architecture));
  }
  const Command common = {*nvcc, "-c", "-std=c++17", "-Isrc", "-Xcompiler=-fPIC,-fvisibility=hidden"};
  const Command kernels = purpose == Purpose::kDebug      ? Command{"-g", "-G", "-DPLUGSMITH_CHECK_BOUNDS"}
                          : purpose == Purpose::kSanitize ? Command{"-O2", "-lineinfo"}
                                                          : Command{"-O2"};
  const std::string version = ask({*nvcc, "--version"});
  const std::string host = ask({*nvcc, "-E", "-x", "c++", "-Xcompiler=-v", "/dev/null"});
  const std::string wheels_libraries = "-L" + (nvcc->parent_path().parent_path() / "lib").string();  // It seeks lib64.
  const bool has_90a = std::ranges::count(architectures, "90") > 0 && version.find("release 11.") == std::string::npos;
  return {fmt::format("sm_{}", fmt::join(architectures, ",")),
          version + host + environment("NVCC_PREPEND_FLAGS") + environment("NVCC_APPEND_FLAGS"),
          search_path_in(host),
          common + targets + kernels + Command{"--threads=0", "--extended-lambda", "--expt-relaxed-constexpr"},
          common + Command{"-O1"},
          Command{*nvcc, "-shared", "-cudart=static", wheels_libraries, "-ldl", "-Xlinker", kExports, targets.back()},
          has_90a ? Command{"-gencode=arch=compute_90a,code=sm_90a"} : Command()};
}

Toolchain emulator_toolchain(Purpose purpose) {
  const std::string name = environment("CXX", "c++");
  auto compiler = find_program(name);
  if (compiler = compiler ? compiler : find_program(environment("CXX", "g++")); !compiler) {
    throw Error("building for the emulator needs a C++17 compiler, but {} is not on PATH; install g++, or set $CXX",
                quote(name));
  }
  const Command level = purpose == Purpose::kDebug ? Command{"-O0", "-g"}
                        : purpose == Purpose::kSanitize
                            ? Command{"-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"}
                            : Command{"-O1"};
  const Command compile =
      Command{*compiler, "-c", "-xc++", "-std=c++17", "-Isrc"} + level +
      Command{"-fPIC", "-fvisibility=hidden", "-DPLUGSMITH_EMULATOR", "-DPLUGSMITH_SEPARATE_SCHEDULER"};
  const std::string description = ask({*compiler, "-E", "-xc++", "-v", "/dev/null"});
  return {"emulator",
          description,
          search_path_in(description),
          compile,
          purpose == Purpose::kUse ? compile + Command{"-Og"} : compile,  // The level that compiles most quickly
          Command{*compiler, "-shared", "-Wl,--no-as-needed", "-ldl", "-Xlinker", kExports} + level,
          {},
          "src/plugsmith/emulator/scheduler_body.h"};
}

std::vector<std::string> parse_architectures(const std::string& text) {
  std::set<int64_t> numbers;
  for (std::string part : split(text, ',')) {
    std::erase_if(part, [](char character) { return character == '.' || character == ' '; });
    const auto number = parse_integer(part.starts_with("sm_") ? part.substr(3) : part);
    if (!number || *number < 10) {
      throw Error("--arch: expected compute capabilities such as 87,90, but got {}", quote(text));
    }
    numbers.insert(*number);
  }
  std::vector<std::string> architectures;
  std::transform(numbers.begin(), numbers.end(), std::back_inserter(architectures),
                 [](int64_t n) { return std::to_string(n); });
  return architectures;
}

}  // namespace plugsmith::project

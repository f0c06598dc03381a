// The command that says what this machine has of all that plugsmith can use.
#include "base/isolate.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "project/cache.h"
#include "project/toolchain.h"
#include "runtime/clients/tensorrt.h"
#include "runtime/driver/device.h"

namespace plugsmith::cli {
namespace {

class Examination {
 public:
  const Json& rows() const { return rows_; }

  /// `look` describes what it found, or gives nothing, or throws. `lack` says what follows from nothing.
  void add(const std::string& name, bool is_required, const std::string& lack,
           const std::function<std::string()>& look) {
    std::string status = "found";
    std::string detail;
    try {
      if (detail = look(); detail.empty()) {
        status = is_required ? "problem" : "missing";
        detail = lack;
      }
    } catch (const std::exception& error) {
      status = "problem";
      detail = error.what();
    }
    rows_.push_back({{"name", name}, {"status", status}, {"detail", detail}});
  }

  void add_program(const std::string& name, const std::optional<fs::path>& path, std::string_view marker,
                   const std::string& lack) {
    add(name, false, lack,
        [&] { return path ? fmt::format("{}, {}", project::version_of(*path, marker), path->string()) : ""; });
  }

 private:
  Json rows_ = Json::array();
};

std::string describe_gpu(const std::optional<fs::path>& nvcc) {
  const Json gpu = isolate([] {
    const auto found = runtime::open_gpu();
    return found == nullptr ? Json() : Json{found->name(), found->architecture(), found->newest_cuda()};
  });
  if (gpu.is_null()) {
    return "";
  }
  const auto [name, architecture, newest] = gpu.get<std::tuple<std::string, int, int>>();
  if (nvcc) {
    project::gpu_toolchain({std::to_string(architecture)});
    if (const std::string own = project::version_of(*nvcc, "release"); parse_integer(split(own, '.').at(0)) > newest) {
      throw Error(
          "the driver of the {} serves CUDA {}, but nvcc is {}; update the driver, or set $CUDACXX to an older nvcc",
          name, newest, own);
    }
  }
  return fmt::format("{}, sm_{}, with a driver for CUDA {}", name, architecture, newest);
}

std::string describe_tensorrt() {
  const auto found = runtime::TensorRt().find();
  return !found ? ""
                : fmt::format("{} {}{}", found->package, found->version,
                              found->builds ? "" : ", without the bindings of a parser and a builder");
}

void add_python(Examination& examination) {
  Json versions;
  examination.add("Python", true, "", [&] {
    versions = runtime::Python().versions();
    return fmt::format("{}, {}", versions["python"].get<std::string>(), runtime::find_python().string());
  });
  if (versions.is_null()) {
    return;
  }
  for (const std::string name : {"numpy", "onnx", "onnxruntime"}) {
    examination.add(name, true, "checks and `run` need it; `pip install " + name + "`",
                    [&] { return versions[name].is_null() ? "" : versions[name].get<std::string>(); });
  }
  examination.add("TensorRT", false, "only --engine, --parser and --trt installed need it; `pip install tensorrt`",
                  describe_tensorrt);
}

}  // namespace

int doctor(const Arguments& arguments) {
  Examination examination;
  examination.add("C++ compiler", true, "", [] {
    const std::string compiler = project::emulator_toolchain().link.at(0);
    return fmt::format("{}, {}", project::version_of(compiler, ")"), compiler);
  });
  const auto nvcc = project::find_nvcc();
  examination.add_program("nvcc", nvcc, "release",
                          "only the emulator's library is built; install the CUDA toolkit, or set $CUDACXX");
  examination.add("GPU", false, "plugins are checked on the emulator, and cannot be timed",
                  [&] { return describe_gpu(nvcc); });
  add_python(examination);
  examination.add_program("CMake", find_program("cmake"), "version", "only a folder that builds by itself needs it");
  examination.add_program("compute-sanitizer", project::find_cuda_tool("compute-sanitizer"), "Version",
                          "only `check --sanitize` on a GPU needs it");
  examination.add("cache", true, "", [] {
    const project::Cache cache;
    const ScratchFolder trial(cache.folder());
    return cache.folder().string();
  });

  const Json& rows = examination.rows();
  const bool is_ready = std::ranges::none_of(rows, [](const Json& row) { return row["status"] == "problem"; });
  std::string text = "plugsmith " PLUGSMITH_VERSION "\n";
  for (const Json& row : rows) {
    const auto cell = [&](const char* key) { return row[key].get<std::string>(); };
    text += fmt::format("{:9}{:19}{}\n", cell("status"), cell("name"), cell("detail"));
  }
  show(arguments.json ? dump({{"version", PLUGSMITH_VERSION}, {"ready", is_ready}, {"parts", rows}}, 2) + "\n" : text);
  return is_ready ? 0 : 1;
}

}  // namespace plugsmith::cli

#include "cli/folder.h"

#include "project/compile.h"
#include "project/folder.h"

namespace plugsmith::cli {

Folder::Folder(const Arguments& arguments)
    : arguments_(arguments),
      path_(arguments.subject),
      report_(project::read_report(path_)),
      model_(model::load(path_ / project::kModelFile)),
      specs_(arguments.specs, project::read_stored_specs(path_)) {}

host::Setup Folder::setup(const std::string& device) const {
  const auto gpu = device != "cpu" ? host::probe_gpu() : std::nullopt;
  if (device == "gpu" && !gpu) {
    throw Error("this needs a GPU, but the NVIDIA driver finds none; `run` and `check` also work with --device cpu");
  }
  host::Setup setup{{arguments_.plugins.begin(), arguments_.plugins.end()},
                    gpu && (device == "gpu" || fs::exists(path_ / project::kGpuLibrary) || project::find_nvcc())};
  if (!report_["plugins"].empty()) {
    fs::path library = path_ / (setup.on_gpu ? project::kGpuLibrary : project::kEmulatorLibrary);
    if (!fs::exists(library)) {
      library = project::compile(project::read_sources(path_),
                                 {setup.on_gpu ? project::gpu_toolchain({*gpu}) : project::emulator_toolchain()})[0];
    }
    setup.libraries.insert(setup.libraries.begin(), library);
  }
  return setup;
}

host::Subject Folder::subject(const std::string& device, const std::vector<std::string>& kinds) {
  host::Subject subject{model_, {}, {}, {}, {}, !report_["unresolved"].empty()};
  if (!report_["plugins"].empty()) {
    subject.originals = model::load(path_ / project::kOriginalsFile).proto;
  }
  for (const std::string& kind : kinds) {
    if (const Json shapes = report_["shapes"][kind]; shapes.is_string() && arguments_.inputs.empty()) {
      subject.shapes.push_back(host::parse_shapes(model_.proto.graph(), shapes, project::kReportFile));
    }
  }
  subject.setup = setup(device);
  return subject;
}

}  // namespace plugsmith::cli

// The commands that start from an output folder: run, check and bench.
#include "base/error.h"
#include "base/isolate.h"
#include "base/text.h"
#include "cli/commands.h"
#include "host/bench.h"
#include "host/runner.h"
#include "project/compile.h"
#include "project/folder.h"
#include "report/json.h"
#include "report/text.h"

namespace plugsmith::cli {
namespace {

class Folder {
 public:
  explicit Folder(const Arguments& arguments)
      : arguments_(arguments),
        path_(arguments.subject),
        report_(project::read_report(path_)),
        model_(model::load(path_ / project::kModelFile)) {}

  model::Model& model() { return model_; }

  host::Arrays inputs(host::Python& python) const {
    return host::load_inputs(model_.proto.graph(), arguments_.inputs, python);
  }

  /// A library that the folder lacks is compiled from its sources, into the cache.
  host::Setup setup(const std::string& device) const {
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

  /// Without --input, it has those of the build's shapes that `kinds` names.
  host::Subject subject(const std::string& device, const std::vector<std::string>& kinds) {
    host::Subject subject{model_, {}, {}, {}, {}, !report_["unresolved"].empty()};
    if (!report_["plugins"].empty()) {
      subject.originals = model::load(path_ / project::kOriginalsFile).proto;
    }
    if (!arguments_.inputs.empty()) {
      host::Python python;
      subject.inputs = inputs(python);
    }
    for (const std::string& kind : kinds) {
      if (const Json shapes = report_["shapes"][kind]; shapes.is_string() && !subject.inputs) {
        subject.shapes.push_back(host::parse_shapes(model_.proto.graph(), shapes, project::kReportFile));
      }
    }
    subject.setup = setup(device);
    return subject;
  }

 private:
  const Arguments& arguments_;
  fs::path path_;
  Json report_;
  model::Model model_;
};

}  // namespace

int run(const Arguments& arguments) {
  Folder folder(arguments);
  const host::Setup setup = folder.setup(arguments.device);
  const Json summary = isolate([&] {
    host::Python python;
    host::Arrays inputs = folder.inputs(python);
    const host::Plugins plugins(setup);
    host::Arrays outputs = host::Runner(folder.model(), plugins, python).run(std::move(inputs));
    std::string text = fmt::format("Ran on the {}. Wrote {}\n", plugins.device().name(), arguments.output);
    for (auto& [name, array] : outputs) {
      array =
          array.element == onnx::TensorProto::BFLOAT16 ? array.converted(onnx::TensorProto::FLOAT) : std::move(array);
      text += fmt::format("  {} {}\n", quote(name), array.describe());
    }
    python.save(arguments.output, outputs);
    return Json(text);
  });
  fmt::print("{}", summary.get<std::string>());
  return 0;
}

int check(const Arguments& arguments) {
  Folder folder(arguments);
  const host::CheckResult result =
      host::check(folder.subject(arguments.device, {kShapeKinds.begin(), kShapeKinds.end()}), arguments.tolerance);
  fmt::print("{}", arguments.json ? dump(report::check_json(result), 2) + "\n" : report::check_text(result));
  return result.findings.empty() ? 0 : 1;
}

int bench(const Arguments& arguments) {
  Folder folder(arguments);
  const host::Subject subject = folder.subject("gpu", {"opt"});
  if (!subject.inputs && subject.shapes.empty() && host::has_dynamic_inputs(folder.model().proto.graph())) {
    note("warning: the model's shapes are dynamic, so small ones are timed; give --input, or build with --opt-shapes");
  }
  const Json rows = host::bench(subject);
  fmt::print("{}", arguments.json ? dump(rows, 2) + "\n" : report::bench_text(rows));
  return 0;
}

}  // namespace plugsmith::cli

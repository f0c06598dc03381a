// The commands that start from a model: scan and build.
#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "host/check.h"
#include "project/compile.h"
#include "project/folder.h"
#include "report/json.h"
#include "report/text.h"

namespace plugsmith::cli {
namespace {

plan::Selection selection_of(const Arguments& arguments) {
  const std::string release =
      arguments.tensorrt == "installed" ? host::Python().tensorrt_version() : arguments.tensorrt;
  return {target::Target::parse(release), host::list_plugins({arguments.plugins.begin(), arguments.plugins.end()}),
          arguments.op_types, arguments.node_names, arguments.optimize};
}

std::string namespace_of(const Arguments& arguments, const model::Model& model) {
  constexpr size_t kLongest = 1023;
  if (arguments.name_space && arguments.name_space->size() > kLongest) {
    throw Error("--namespace: TensorRT allows {} bytes, but this has {}; shorten it", kLongest,
                arguments.name_space->size());
  }
  return arguments.name_space ? *arguments.name_space : plan::default_namespace(model.proto);
}

/// Which libraries to build, and where to check them.
struct Devices {
  std::vector<std::string> architectures;
  std::vector<project::Toolchain> toolchains;  ///< The last is the one to check.
  std::vector<std::string> files;
  bool has_gpu_library = false;
  bool check_on_gpu = false;
};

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

/// Reads --input and the shape flags, so that a mistake in them is found before anything compiles.
host::Subject subject_of(const Arguments& arguments, model::Model& model) {
  host::Subject subject{model, {}, {}, {}, {}};
  if (!arguments.inputs.empty()) {
    host::Python python;
    subject.inputs = host::load_inputs(model.proto.graph(), arguments.inputs, python);
  }
  for (size_t index = 0; index < kShapeKinds.size(); ++index) {
    if (!arguments.shapes.at(index).empty()) {
      const auto shapes = host::parse_shapes(model.proto.graph(), arguments.shapes.at(index),
                                             fmt::format("--{}-shapes", kShapeKinds.at(index)));
      if (subject.shapes.empty() || subject.shapes.back() != shapes) {
        subject.shapes.push_back(shapes);
      }
    }
  }
  return subject;
}

std::string trtexec_shape_flags(const Arguments& arguments) {
  std::string flags;
  for (size_t index = 0; index < kShapeKinds.size(); ++index) {
    if (!arguments.shapes.at(index).empty()) {
      flags += fmt::format(" --{}Shapes={}", kShapeKinds.at(index), shell_word(escape(arguments.shapes.at(index))));
    }
  }
  return flags;
}

}  // namespace

int scan(const Arguments& arguments) {
  const plan::Selection selection = selection_of(arguments);
  model::Model model = model::load(arguments.subject);
  const plan::Survey survey = plan::survey(model, selection);
  fmt::print("{}", arguments.json ? dump(report::scan_json(survey, selection.target), 2) + "\n"
                                  : report::scan_text(survey, selection.target, arguments.subject));
  const auto blocks = [](const plan::Need& need) { return need.problem.value().verdict != target::Verdict::kSlow; };
  return std::any_of(survey.needs.begin(), survey.needs.end(), blocks) ? 1 : 0;
}

int build(const Arguments& arguments) {
  const plan::Selection selection = selection_of(arguments);
  if (selection.target.lacks({10, 0})) {
    throw Error("--trt: the plugins need TensorRT 10.0 or later, but the target is {}; only `scan` knows that release",
                selection.target.text);
  }
  model::Model model = model::load(arguments.subject);
  project::check_destination(arguments.output, model.path);
  host::Subject subject = subject_of(arguments, model);

  const std::string name_space = namespace_of(arguments, model);
  const plan::Plan plan = plan::make_plan(model, selection);
  const plan::Rewiring rewiring = plan::rewire(model, plan, name_space, arguments.portable);

  Devices devices;
  project::Files files;
  std::vector<fs::path> libraries;
  host::CheckResult checked;
  if (!rewiring.plugins.empty()) {
    devices = choose_devices(arguments);
    files = project::library_sources(rewiring.plugins, name_space);
    libraries = project::compile(files, devices.toolchains);
    files["CMakeLists.txt"] = project::cmake_lists(files, devices.architectures);
    files[project::kOriginalsFile] = rewiring.originals.SerializeAsString();
  }
  if (!rewiring.plugins.empty() && !arguments.no_check) {
    subject.originals = rewiring.originals;
    subject.setup = {{libraries.back()}, devices.check_on_gpu};
    if (subject.inputs || !subject.shapes.empty()) {  // Only then does the rest of the model run.
      subject.setup.libraries.insert(subject.setup.libraries.end(), arguments.plugins.begin(), arguments.plugins.end());
    }
    subject.incomplete = !plan.unresolved().empty();
    checked = host::check(subject, arguments.tolerance);
  }

  const std::string shape_flags = trtexec_shape_flags(arguments);
  const bool needs_shapes = shape_flags.empty() && host::has_dynamic_inputs(model.proto.graph());
  files["README.md"] = project::readme(rewiring.plugins, name_space, shape_flags, needs_shapes);
  Json report = report::build_json(plan, rewiring, selection.target, checked);
  report["namespace"] = name_space;
  report["architectures"] = devices.has_gpu_library ? devices.architectures : std::vector<std::string>();
  report["shapes"] = Json::object();
  for (size_t index = 0; index < kShapeKinds.size(); ++index) {
    if (!arguments.shapes.at(index).empty()) {
      report["shapes"][kShapeKinds.at(index)] = arguments.shapes.at(index);
    }
  }
  project::write_folder(arguments.output, report, [&](const fs::path& folder) {
    model::save(model, folder / project::kModelFile);
    for (const auto& [path, contents] : files) {
      write_file(folder / path, contents);
    }
    for (size_t index = 0; index < libraries.size(); ++index) {
      fs::create_directories((folder / devices.files[index]).parent_path());
      fs::copy_file(libraries[index], folder / devices.files[index]);
    }
  });

  const bool succeeded = plan.unresolved().empty() && checked.findings.empty();
  fmt::print("{}{}Wrote {}\n", report::plan_text(plan, selection.target),
             rewiring.plugins.empty() ? "" : report::check_text(checked), arguments.output);
  if (succeeded && !rewiring.plugins.empty()) {
    fmt::print("{}", report::usage_text(arguments.output, devices.has_gpu_library,
                                        needs_shapes ? " --optShapes=..." : shape_flags));
  }
  return succeeded ? 0 : 1;
}

}  // namespace plugsmith::cli

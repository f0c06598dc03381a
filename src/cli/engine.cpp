#include "cli/engine.h"

#include "base/text.h"
#include "checks/engine.h"
#include "cli/devices.h"
#include "project/folder.h"

namespace plugsmith::cli {
namespace {

/// A shape that a flag lacks is taken from the nearest that has it, and else from --input.
host::Profile profile_of(const Arguments& arguments, const host::Subject& subject) {
  const onnx::GraphProto& graph = subject.model.proto.graph();
  host::Profile profile = subject.inputs ? host::Profile::of(*subject.inputs) : host::Profile();
  const std::array flagged = {flagged_shapes(arguments, graph, 0), flagged_shapes(arguments, graph, 1),
                              flagged_shapes(arguments, graph, 2)};
  auto& [least, usual, most] = profile.shapes;
  const auto first_of = [](std::initializer_list<host::InputShapes> choices) {
    host::InputShapes shapes;
    std::ranges::for_each(choices, [&](const auto& choice) { shapes.insert(choice.begin(), choice.end()); });
    return shapes;
  };
  usual = first_of({flagged[1], usual, flagged[2], flagged[0]});
  least = first_of({flagged[0], usual});
  most = first_of({flagged[2], usual});
  for (const std::string& name : host::dynamic_inputs(graph)) {
    if (!usual.contains(name)) {
      throw Error("--engine: TensorRT must know the shapes of the dynamic input {}; add --opt-shapes or --input",
                  quote(name));
    }
    if (!profile.holds(name, usual[name])) {
      throw Error("--engine: the minimum, optimum and maximum of {} must be in order, but are {}, {} and {}",
                  quote(name), model::text_of(least[name]), model::text_of(usual[name]), model::text_of(most[name]));
    }
  }
  return profile;
}

}  // namespace

EngineBuild::EngineBuild(const Arguments& arguments, const host::Subject& subject)
    : arguments_(arguments), profile_(profile_of(arguments, subject)) {
  const fs::path file = fs::weakly_canonical(fs::absolute(arguments.engine));
  if (fs::is_directory(file) || file == fs::weakly_canonical(fs::absolute(arguments.output)) ||
      file.extension() == ".onnx" || file.extension() == ".so") {
    throw Error("--engine: expected a file of its own, such as model.engine, but got {}", arguments.engine);
  }
  // All but TensorRT-RTX may time a plugin while they build, and would hand the emulator the GPU's memory.
  if (!tensorrt_.expect_builder("--engine").is_rtx && (arguments.device == "cpu" || !project::find_nvcc())) {
    throw Error("--engine needs the GPU's library, but this would build only the emulator's; {}",
                arguments.device == "cpu" ? "leave out --device cpu" : "install the CUDA toolkit");
  }
}

void EngineBuild::make(host::Subject subject, checks::Result& result) {
  if (subject.incomplete || !result.findings.empty()) {
    result.engine = {"skipped", subject.incomplete ? "it was not built, since nodes are unresolved"
                                                   : "it was not built, since a plugin failed"};
    return;
  }
  const fs::path folder = arguments_.output;
  host::Network network{folder / project::kModelFile, {arguments_.plugins.begin(), arguments_.plugins.end()}};
  const fs::path own =
      folder / (fs::exists(folder / project::kGpuLibrary) ? project::kGpuLibrary : project::kEmulatorLibrary);
  if (fs::exists(own)) {
    network.libraries.push_back(fs::absolute(own));
  }
  note("building the engine");
  try {
    tensorrt_.build(network, profile_, arguments_.engine);
  } catch (const Error& error) {
    result.engine = {"failed"};
    result.findings.push_back({"", "engine", error.what()});
    return;
  }
  if (arguments_.no_check) {
    result.engine = {"skipped", "--no-check was given"};
  } else {
    subject.model.path = network.model;  // Its external data has moved.
    subject.setup = {network.libraries, arguments_.device != "cpu" && host::probe_gpu()};
    subject.shapes = {profile_.shapes[1]};
    const auto fits = [&](const auto& input) { return profile_.holds(input.first, input.second.extents); };
    if (subject.inputs && !std::ranges::all_of(*subject.inputs, fits)) {
      subject.inputs.reset();
    }
    checks::check_engine(subject, arguments_.engine, arguments_.checks, result);
  }
  result.engine.file = arguments_.engine;
}

Json ask_parser(const Arguments& arguments, const plan::Survey& survey) {
  host::TensorRt tensorrt;
  tensorrt.expect_builder("--parser");
  Json answer = tensorrt.parse({arguments.subject, {arguments.plugins.begin(), arguments.plugins.end()}});
  for (Json& error : answer["errors"]) {
    const std::string name = error["name"];
    error["listed"] = std::ranges::any_of(survey.needs, [&](const plan::Need& need) {
      return need.problem && error["op_type"] == need.op_type && (name == need.name || name.empty());
    });
  }
  return answer;
}

}  // namespace plugsmith::cli

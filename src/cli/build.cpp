// The commands that start from a model: scan and build.
#include "base/error.h"
#include "base/text.h"
#include "checks/check.h"
#include "cli/commands.h"
#include "cli/devices.h"
#include "cli/engine.h"
#include "cli/specs.h"
#include "cli/terminal.h"
#include "plan/limits.h"
#include "project/folder.h"
#include "report/json.h"
#include "report/tensorrt.h"
#include "report/text.h"
#include "spec/apply.h"

namespace plugsmith::cli {
namespace {

std::string namespace_of(const Arguments& arguments, const model::Model& model) {
  constexpr size_t kLongest = 1023;
  if (arguments.name_space && arguments.name_space->size() > kLongest) {
    throw Error("--namespace: TensorRT allows {} bytes, but this has {}; shorten it", kLongest,
                arguments.name_space->size());
  }
  return arguments.name_space ? *arguments.name_space : plan::default_namespace(model.proto);
}

/// Reads --input and the shape flags, so that a mistake in them is found before anything compiles.
host::Subject subject_of(const Arguments& arguments, model::Model& model) {
  host::Subject subject{model, {}, {}, {}, {}};
  read_inputs(arguments, subject);
  subject.shapes = flagged_shapes(arguments, model.proto.graph());
  return subject;
}

/// The shape flags that were given, by kind.
Json shapes_of(const Arguments& arguments) {
  Json shapes = Json::object();
  for (size_t index = 0; index < kShapeKinds.size(); ++index) {
    if (!arguments.shapes.at(index).empty()) {
      shapes[kShapeKinds.at(index)] = arguments.shapes.at(index);
    }
  }
  return shapes;
}

/// Those that were given, or else the shapes of --input as the optimum.
std::string trtexec_shape_flags(Json shapes, const host::Subject& subject) {
  if (shapes.empty() && subject.inputs && host::has_dynamic_inputs(subject.model.proto.graph())) {
    shapes["opt"] = host::dynamic_shapes_text(subject.model.proto.graph(), *subject.inputs);
  }
  std::string flags;
  for (const auto& [kind, text] : shapes.items()) {
    flags += fmt::format(" --{}Shapes={}", kind, shell_word(escape(text.get<std::string>())));
  }
  return flags;
}

/// All that goes into the folder beside the model. It stays empty if there are no plugins.
struct Product {
  Devices devices;
  project::Files files;
  std::vector<fs::path> libraries;
  checks::Result checked;
};

Product make_product(const Arguments& arguments, const plan::Rewiring& rewiring, const std::string& name_space,
                     const target::Target& target, const GivenSpecs& specs, host::Subject& subject) {
  Product product{
      choose_devices(arguments, target), project::library_sources(rewiring.plugins, name_space, target), {}, {}};
  product.files.merge(specs.sources(rewiring.plugins));
  product.libraries = compile_for(product.devices, product.files);
  product.files["CMakeLists.txt"] = project::cmake_lists(product.files, product.devices.architectures);
  product.files.merge(specs.stored(rewiring.plugins));
  product.files[project::kOriginalsFile] = rewiring.originals.SerializeAsString();
  if (!arguments.no_check) {
    subject.originals = rewiring.originals;
    subject.is_frugal = true;
    subject.setup = {{product.libraries.back()}, product.devices.check_on_gpu};
    if (subject.inputs || !subject.shapes.empty()) {  // Only then does the rest of the model run.
      subject.setup.libraries.insert(subject.setup.libraries.end(), arguments.plugins.begin(), arguments.plugins.end());
    }
    product.checked = checks::check(subject, check_settings(arguments, arguments.output));
  }
  return product;
}

void fill_folder(const fs::path& folder, model::Model& model, const Product& product) {
  model::save(model, folder / project::kModelFile);
  for (const auto& [path, contents] : product.files) {
    write_file(folder / path, contents);
  }
  for (size_t index = 0; index < product.libraries.size(); ++index) {
    fs::create_directories((folder / product.devices.files[index]).parent_path());
    fs::copy_file(product.libraries[index], folder / product.devices.files[index]);
  }
}

}  // namespace

int scan(const Arguments& arguments) {
  const plan::Selection selection = selection_of(arguments);
  const GivenSpecs specs(arguments.specs);
  model::Model model = model::load(arguments.subject);
  spec::check_model(model, specs.all());
  const plan::Survey survey = plan::make_plan(model, selection).survey;
  Json result = report::scan_json(survey, selection.target);
  std::string text = report::scan_text(survey, selection.target, arguments.subject);
  bool is_accepted = true;
  if (arguments.parser) {
    const Json& answer = result["parser"] = ask_parser(arguments, survey);
    is_accepted = answer["accepted"];
    text += report::parser_text(answer);
  }
  show(arguments.json ? dump(result, 2) + "\n" : text);
  return !is_accepted || std::ranges::any_of(survey.needs, &plan::Need::blocks) ? 1 : 0;
}

int build(const Arguments& arguments) {
  plan::Selection selection = selection_of(arguments);
  selection.sparse = {arguments.capacity, arguments.overflow_output};
  const GivenSpecs specs(arguments.specs);
  model::Model model = model::load(arguments.subject);
  project::check_destination(arguments.output);

  const std::string name_space = namespace_of(arguments, model);
  spec::check_model(model, specs.all());
  std::ranges::move(spec::expand_definitions(model, specs.all()), std::back_inserter(selection.node_names));
  const plan::Plan plan = plan::make_plan(model, selection);
  host::Subject subject = subject_of(arguments, model);  // The plan may have added an input.
  if (const auto count = std::ranges::count(plan.survey.needs, plan::kNarrowedToInt32, &plan::Need::caveat);
      count > 0) {
    note(fmt::format("warning: at {}: {}", count_of(count, "node"), plan::kNarrowedToInt32));
  }
  const auto engine = arguments.engine.empty() ? nullptr : std::make_unique<EngineBuild>(arguments, subject);
  const plan::Rewiring rewiring = plan::rewire(model, plan, name_space, selection);

  const bool has_plugins = !rewiring.plugins.empty();
  subject.incomplete = !plan.with(plan::Remedy::kNone).empty();
  Product product =
      has_plugins ? make_product(arguments, rewiring, name_space, selection.target, specs, subject) : Product();

  const std::string shape_flags = trtexec_shape_flags(shapes_of(arguments), subject);
  const bool needs_shapes = shape_flags.empty() && host::has_dynamic_inputs(model.proto.graph());
  product.files["README.md"] =
      project::readme(rewiring.plugins, name_space, shape_flags, needs_shapes, selection.target);
  Json report = report::build_json(plan, rewiring, selection.target, product.checked);
  report["namespace"] = name_space;
  report["architectures"] = product.devices.has_gpu_library ? Json(product.devices.architectures) : Json::array();
  report["shapes"] = shapes_of(arguments);
  project::write_folder(arguments.output, report, [&](const fs::path& folder) { fill_folder(folder, model, product); });

  if (engine != nullptr) {
    engine->make(subject, product.checked);
    report["findings"] = report::check_json(product.checked)["findings"];
    report["engine"] = report::engine_json(product.checked.engine);
  }

  const bool succeeded = !subject.incomplete && product.checked.findings.empty();
  std::string text = report::plan_text(plan, selection.target);
  text += has_plugins || engine != nullptr ? report::check_text(product.checked) : "";
  text += fmt::format("Wrote {}{}\n", arguments.output,
                      product.checked.engine.file.empty() ? "" : " and " + arguments.engine);
  if (succeeded && has_plugins) {
    text += report::usage_text(arguments.output, product.devices.has_gpu_library,
                               needs_shapes ? " --optShapes=..." : shape_flags, selection.target);
  }
  show(arguments.json ? dump(report, 2) + "\n" : text);
  return succeeded ? 0 : 1;
}

}  // namespace plugsmith::cli

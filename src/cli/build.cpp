// The commands that start from a model: scan and build.
#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/devices.h"
#include "cli/engine.h"
#include "cli/specs.h"
#include "cli/terminal.h"
#include "cli/verdict.h"
#include "plan/limits.h"
#include "project/folder.h"
#include "project/original.h"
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

/// With the shapes at which the model was compared, or else with likely ones, for the inputs that no flag settles.
host::Profile example_profile(const onnx::GraphProto& graph, const host::ShapeRange& flagged, host::InputShapes usual) {
  usual.merge(host::plausible_shapes(graph));
  const std::set<std::string> shape_tensors = host::shape_tensors(graph);
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (shape_tensors.contains(input.name())) {
      usual.try_emplace(input.name(), model::Extents(model::volume(model::Type(&input.type()).extents()), 1));
    }
  }
  return {graph, flagged, usual};
}

void check_precision(const Arguments& arguments, const target::Target& target) {
  if (arguments.bf16 && target.lacks({9, 0})) {
    throw Error("--bf16: TensorRT {} has no bfloat16; use --fp16", target.text);
  }
  if ((arguments.fp16 || arguments.bf16) && target.newest >= target::Release{11, 0}) {
    note(fmt::format("warning: from 11.0 on, TensorRT keeps the model's types, and has no --{}",
                     arguments.fp16 ? "fp16" : "bf16"));
  }
}

/// All that goes into the folder beside the models. It has no library if there are no plugins.
struct Product {
  Devices devices;
  project::Files files;
  std::vector<fs::path> libraries;

  report::Library library() const {
    if (libraries.empty()) {
      return report::Library::kNone;
    }
    return devices.has_gpu_library ? report::Library::kGpu : report::Library::kEmulatorOnly;
  }
};

Product make_product(const Arguments& arguments, const plan::Rewiring& rewiring, const std::string& name_space,
                     const target::Target& target, const GivenSpecs& specs) {
  if (rewiring.plugins.empty()) {
    return {};
  }
  Product product{
      choose_devices(arguments, target), project::library_sources(rewiring.plugins, name_space, target), {}};
  product.files.merge(specs.sources(rewiring.plugins));
  product.libraries = compile_for(product.devices, product.files);
  product.files["CMakeLists.txt"] = project::cmake_lists(product.files, product.devices.architectures);
  product.files.merge(specs.stored(rewiring.plugins));
  product.files[project::kOriginalsFile] = rewiring.originals.SerializeAsString();
  return product;
}

checks::Result check_product(const Arguments& arguments, const Product& product, checks::WholeModel& whole) {
  host::Setup& setup = whole.subject.setup;
  setup = {{arguments.plugins.begin(), arguments.plugins.end()}, product.devices.check_on_gpu};
  if (!product.libraries.empty()) {
    setup.libraries.insert(setup.libraries.begin(), product.libraries.back());
  } else if (!setup.libraries.empty()) {
    setup.on_gpu = arguments.device != "cpu" && host::probe_gpu();
  }
  return check_all(whole, check_settings(arguments, arguments.output));
}

void fill_folder(const fs::path& folder, const checks::WholeModel& whole, const Product& product) {
  project::store_original(whole.baseline.value().model, whole.subject.model, folder);
  model::save(whole.subject.model, folder / project::kModelFile);
  for (const auto& [path, contents] : product.files) {
    write_file(folder / path, contents);
  }
  for (size_t index = 0; index < product.libraries.size(); ++index) {
    fs::create_directories((folder / product.devices.files[index]).parent_path());
    fs::copy_file(product.libraries[index], folder / product.devices.files[index]);
  }
}

/// The keys of report.json that say how the folder was built.
Json settings_json(const Arguments& arguments, const std::string& name_space, const Product& product,
                   const host::Profile& profile) {
  const char* precision = arguments.fp16 ? "fp16" : "bf16";
  return {{"namespace", name_space},
          {"architectures", product.devices.has_gpu_library ? Json(product.devices.architectures) : Json::array()},
          {"shapes", shapes_of(arguments)},
          {"usual_shapes", host::text_of(profile.needed_part(1))},
          {"precision", arguments.fp16 || arguments.bf16 ? Json(precision) : Json()}};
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
  const auto engine = arguments.engine.empty() ? nullptr : std::make_unique<EngineBuild>(arguments);
  const target::Target& target = selection.target = engine ? engine->target(selection.target) : selection.target;
  check_precision(arguments, target);
  const GivenSpecs specs(arguments.specs);
  model::Model model = model::load(arguments.subject);
  project::check_destination(arguments.output);

  const std::string name_space = namespace_of(arguments, model);
  spec::check_model(model, specs.all());
  std::ranges::move(spec::expand_definitions(model, specs.all()), std::back_inserter(selection.node_names));
  checks::WholeModel whole{{model, {}, {}, {}, {}}, checks::Baseline{model}, target};
  const plan::Plan plan = plan::make_plan(model, selection);
  if (const auto count = std::ranges::count(plan.survey.needs, plan::kNarrowedToInt32, &plan::Need::caveat);
      count > 0) {
    note(fmt::format("warning: at {}: {}", count_of(count, "node"), plan::kNarrowedToInt32));
  }
  const plan::Rewiring rewiring = plan::rewire(model, plan, name_space, selection);
  for (const plan::Plugin& plugin : rewiring.plugins) {
    if (arguments.dump_ir && plugin.generated != nullptr) {
      show(compiler::dump_passes(*plugin.generated), stderr);
    }
  }

  // A mistake in --input or in a shape flag is found before anything compiles.
  host::Subject& subject = whole.subject;
  const onnx::GraphProto& graph = model.proto.graph();
  read_inputs(arguments, subject);
  subject.shapes = flagged_shapes(arguments, graph);
  subject.originals = rewiring.originals;
  subject.incomplete = !plan.with(plan::Remedy::kNone).empty();
  subject.is_frugal = true;
  const host::ShapeRange flagged = flagged_range(arguments, graph);
  const host::InputShapes given = subject.inputs ? host::shapes_of(graph, *subject.inputs) : host::InputShapes();
  const host::Profile wanted(graph, flagged, given);
  if (engine) {
    engine->expect_fit(wanted);
  }

  Product product = make_product(arguments, rewiring, name_space, target, specs);
  checks::Result checked = arguments.no_check ? checks::Result() : check_product(arguments, product, whole);
  const host::Profile profile = example_profile(graph, flagged, subject.inputs ? given : checked.shapes);
  project::TrtexecLine line{
      .settings = host::BuilderFlags::choose(model, target, engine_settings(arguments).precision).trtexec_flags() +
                  profile.trtexec_flags(),
      .has_example_shapes = profile.trtexec_flags() != wanted.trtexec_flags()};
  for (const std::string& library : arguments.plugins) {
    line.libraries += project::trtexec_library_flag(fs::absolute(library), target);
  }
  product.files["README.md"] = project::readme(rewiring.plugins, name_space, line, target);

  const auto status = [&] { return subject.incomplete ? 1 : exit_status(arguments, checked); };
  const auto report = [&] {
    Json json = report::build_json(plan, rewiring, target, checked, status() == 0);
    json.update(settings_json(arguments, name_space, product, profile));
    return json;
  };
  const auto lock = project::write_folder(arguments.output, report(),
                                          [&](const fs::path& folder) { fill_folder(folder, whole, product); });
  if (engine) {
    engine->make(whole, wanted, checked);
    project::update_report(arguments.output, report());
  }

  std::string text = report::plan_text(plan, target) + report::check_text(checked);
  text += fmt::format("Wrote {}{}\n", arguments.output, checked.engine_file.empty() ? "" : " and " + arguments.engine);
  text += status() != 1 ? report::usage_text(arguments.output, product.library(), line, target) : "";
  text += status() == kUnchecked ? report::unchecked_text(checked) : "";
  show(arguments.json ? dump(report(), 2) + "\n" : text);
  return status();
}

}  // namespace plugsmith::cli

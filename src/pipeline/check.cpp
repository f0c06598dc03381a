#include "pipeline/check.h"

#include "base/text.h"
#include "checks/sanitize.h"
#include "pipeline/devices.h"
#include "pipeline/engine.h"
#include "pipeline/folder.h"
#include "pipeline/verdict.h"
#include "project/cache.h"
#include "project/folder.h"

namespace plugsmith::pipeline {
namespace {

void announce(const std::vector<fs::path>& libraries, const CheckOptions& how) {
  if (how.before_loading) {
    how.before_loading(libraries);
  }
}

checks::Subject library_subject(const fs::path& library, const Options& options, model::Model& model,
                                const GivenSpecs& specs) {
  checks::Subject subject{model, specs.registry()};
  subject.covers_served_nodes = true;
  subject.setup.libraries = {library};
  subject.setup.libraries.insert(subject.setup.libraries.end(), options.plugins.begin(), options.plugins.end());
  const bool wants_gpu =
      options.device == "gpu" || (options.device == "auto" && runtime::read_image(library).uses_cuda);
  subject.setup.on_gpu = wants_gpu && runtime::probe_gpu();
  if (options.device == "gpu" && !subject.setup.on_gpu) {
    throw Error("--device gpu: the NVIDIA driver finds no GPU; without the flag, all that needs none is checked");
  }
  if (const fs::path originals = model.path.parent_path() / project::kOriginalsFile;
      !model.path.empty() && fs::exists(originals)) {
    subject.originals = model::load(originals).proto;
  }
  return subject;
}

void add_flags(const Options& options, const CheckOptions& how, checks::Subject& subject) {
  const onnx::GraphProto& graph = subject.model.proto.graph();
  read_inputs(options, subject);
  std::ranges::move(flagged_shapes(options, graph), std::back_inserter(subject.shapes));
  if (!how.reference.empty()) {
    subject.reference.original = model::load(how.reference);
  }
  if (!how.expect.empty()) {
    if (!subject.inputs) {
      throw Error("--expect: the values that it has must be for some inputs, but there are none; add --input");
    }
    subject.reference.values = checks::load_expected(graph, how.expect, *subject.python);
  }
}

/// `folder` is the output folder that the subject comes from, if any.
checks::Result check_subject(const Options& options, const CheckOptions& how, const checks::Subject& given,
                             const std::string& sources, const Folder* folder = nullptr) {
  checks::WholeModel whole{given, {}, {}};
  checks::Subject& subject = whole.subject;
  announce(subject.setup.libraries, how);
  add_flags(options, how, subject);
  checks::Settings settings = check_settings(options, sources);
  settings.save = how.sanitize && settings.save.empty() ? settings.failures : settings.save;
  Options for_engine = options;
  if (folder != nullptr) {
    whole.target = folder->target();
    whole.known_shapes = folder->usual_shapes();
    whole.precision = whole.target->is_legacy() ? runtime::Precision::kFloat32 : folder->precision();
    whole.is_requantized = folder->is_requantized();
    for_engine.fp16 |= !options.bf16 && folder->precision() == runtime::Precision::kFloat16;
    for_engine.bf16 |= !options.fp16 && folder->precision() == runtime::Precision::kBfloat16;
  }
  const checks::EngineSettings engine = engine_settings(for_engine, whole);
  std::optional<Fault> altered;
  try {
    if (subject.reference.original) {
      whole.baseline = {.model = *subject.reference.original, .is_the_users = true};
    } else if (folder != nullptr) {
      whole.baseline = folder->baseline();
    }
  } catch (const Fault& fault) {
    altered = fault;
  }
  checks::Result result = check_all(whole, settings);
  if (altered) {
    result.model.fail(altered->kind(), altered->what());
    result.findings.push_back({"", altered->kind(), altered->what()});
  }
  if (how.sanitize && !result.saved.empty()) {
    const bool on_gpu = subject.setup.on_gpu;
    if (!result.has_sources && !on_gpu &&
        runtime::read_image(subject.setup.libraries.at(0)).find_needed("libasan.").empty()) {
      note(
          "warning: the library was not compiled with -fsanitize=address,undefined, so only its calls of the C library "
          "are watched");
    }
    checks::sanitize(
        result, result.has_sources ? compile_for_debugging(settings.sources, on_gpu, project::Purpose::kSanitize) : "");
  }
  if (!how.no_engine && !subject.model.path.empty()) {
    runtime::TensorRt tensorrt;
    checks::check_engine(whole, tensorrt, engine, settings, result);
    if (result.engine.status == "failed" && result.engine.kind != "engine") {
      result.findings.back().message += ". Likely fix: run `plugsmith build` here, which finds the layer and mends it";
    }
    result.needs_engine |= !options.engine.empty();
  }
  return result;
}

/// Checks a library that has the specs' operators, without a model of the user's.
checks::Result check_examples(const fs::path& library, const Options& options, const CheckOptions& how,
                              const GivenSpecs& specs, const std::string& sources) {
  if (!options.inputs.empty()) {
    throw Error(
        "--input: the values must be for a model, but there is none; `plugsmith build MODEL --spec` takes them");
  }
  if (!options.engine.empty()) {
    throw Error("--engine: it must be of a model, but there is none; add --model");
  }
  announce({library}, how);
  const Json creators = runtime::describe_creators(library);
  const bool is_v2 = !creators.empty() && creators[0]["interface"] != "V3";
  spec::Specs offered = specs.with_kernels();
  const auto is_absent = [&](const auto& spec) {
    return std::ranges::none_of(creators, [&](const Json& one) { return one["name"] == spec->plugin_name(); });
  };
  if (!std::ranges::all_of(offered, is_absent)) {  // Else each is reported as not found.
    std::erase_if(offered, is_absent);
  }
  const model::Model model = spec::example_model(offered);
  const plan::Plan plan = plan::make_plan(model, specs.registry(), {target::Target::parse(is_v2 ? "8.6" : "11.0")});
  for (const plan::Diagnosis& diagnosis : plan.with(plan::Remedy::kNone)) {
    note(fmt::format("warning: {} is not checked: {}", diagnosis.place, diagnosis.advice));
  }
  const std::string name_space = creators.empty() ? "" : creators[0]["namespace"].get<std::string>();
  plan::Rewired rewired = plan::apply(model, plan, specs.registry().operators, {name_space});
  checks::Subject subject = library_subject(library, options, rewired.model, specs);
  subject.originals = rewired.originals;
  subject.covers_served_nodes = false;
  subject.incomplete = true;
  return check_subject(options, how, subject, sources);
}

checks::Result check_library(const fs::path& library, const Options& options, const CheckOptions& how) {
  if (how.model.empty()) {
    if (options.specs.empty()) {
      throw Error("checking {} needs a model that uses it; add --model, or give no other flag to list its creators",
                  library.string());
    }
    return check_examples(library, options, how, GivenSpecs(options.specs), "");
  }
  const fs::path folder = fs::absolute(how.model).parent_path();
  const GivenSpecs specs(options.specs, project::read_stored_specs(folder));
  const bool is_rewired = fs::exists(folder / project::kOriginalsFile);
  model::Model model = options.specs.empty() || is_rewired ? model::load(how.model) : specs.load(how.model);
  return check_subject(options, how, library_subject(library, options, model, specs), "");
}

/// Its sources are gathered in the cache, where `replay --debug` and --sanitize find them.
checks::Result check_scaffold(const std::string& scaffold, const Options& options, const CheckOptions& how) {
  const GivenSpecs specs({scaffold});
  project::set_aside_stale_libraries(scaffold, specs.kernel_files());
  const target::Target target = target::Target::parse(project::SpecSource(scaffold).tensorrt());
  std::vector<plan::Plugin> plugins;
  for (const auto& spec : specs.with_kernels()) {
    plugins.push_back({spec->plugin_name(), spec->plugin_type()});
  }
  if (plugins.empty()) {
    throw Error("{}: its spec no longer has any of its operators; run `plugsmith new` again", scaffold);
  }
  project::Files files = project::library_sources(plugins, "", target);
  files.merge(specs.sources(plugins, {}));
  Options own = options;
  if (own.device == "auto") {
    own.device = runtime::probe_gpu() && project::find_nvcc() ? "gpu" : "cpu";
  }
  Devices devices = choose_devices(own, target);
  const fs::path library = compile_for(devices, files).back();
  const fs::path sources = project::Cache().folder() / "scaffolds" / library.stem();
  for (const auto& file : files) {
    write_file(sources / file.first, file.second);
  }
  return check_examples(library, own, how, specs, sources);
}

}  // namespace

checks::Result check(const std::string& subject, const Options& options, const CheckOptions& how) {
  if (project::is_scaffold(subject) && how.model.empty()) {
    return check_scaffold(subject, options, how);
  }
  if (is_library(subject)) {
    return check_library(subject, options, how);
  }
  if (!how.model.empty()) {
    throw Error("--model goes with a library, but {} is no file of one; give the path of the .so", subject);
  }
  Folder folder(subject, options);
  return check_subject(options, how, folder.subject(options.device, {kShapeKinds.begin(), kShapeKinds.end()}), subject,
                       &folder);
}

bool is_library(const std::string& subject) { return fs::is_regular_file(subject) && !subject.ends_with(".onnx"); }

fs::path compile_for_debugging(const std::string& folder, bool on_gpu, project::Purpose purpose) {
  return project::compile(project::read_sources(folder),
                          {on_gpu ? project::gpu_toolchain({runtime::probe_gpu().value_or("90")}, purpose)
                                  : project::emulator_toolchain(purpose)})[0];
}

}  // namespace plugsmith::pipeline

// The commands that look for faults: check, of a folder or of any library, and replay.
#include <dlfcn.h>
#include <unistd.h>

#include "base/process.h"
#include "base/text.h"
#include "checks/sanitize.h"
#include "checks/saved.h"
#include "cli/devices.h"
#include "cli/engine.h"
#include "cli/folder.h"
#include "cli/terminal.h"
#include "cli/verdict.h"
#include "project/cache.h"
#include "project/compile.h"
#include "project/folder.h"
#include "report/html.h"
#include "report/json.h"
#include "report/text.h"
#include "spec/apply.h"

namespace plugsmith::cli {
namespace {

int conclude(const Arguments& arguments, const checks::Result& result) {
  if (!arguments.html.empty()) {
    write_file(fs::absolute(arguments.html), report::check_html(result, arguments.subject));
  }
  const int status = exit_status(arguments, result);
  const std::string text = report::check_text(result) + (status == kUnchecked ? report::unchecked_text(result) : "");
  show(arguments.json ? dump(report::check_json(result, status == 0), 2) + "\n" : text);
  return status;
}

/// A library that was compiled with AddressSanitizer only loads into a program that began with its runtime.
void start_again_for(const std::vector<fs::path>& libraries, const Arguments& arguments) {
  for (const fs::path& library : libraries) {
    const std::string runtime = host::read_image(library).find_needed("libasan.");
    if (!runtime.empty() && dlsym(RTLD_DEFAULT, "__asan_init") == nullptr && environment("LD_PRELOAD") != runtime) {
      setenv("LD_PRELOAD", runtime.c_str(), 1);
      setenv("ASAN_OPTIONS", "detect_leaks=0", 0);
      execv("/proc/self/exe", arguments.words);
    }
    if (!runtime.empty()) {
      unsetenv("LD_PRELOAD");  // Python and the compilers do without it.
    }
  }
}

int list_creators(const Arguments& arguments) {
  const Json creators = host::describe_creators(arguments.subject);
  const host::Image image = host::read_image(arguments.subject);
  const Json listing = {{"passed", true},
                        {"findings", Json::array()},
                        {"creators", creators},
                        {"gpu_code", image.code_text()},
                        {"uses_cuda", image.uses_cuda}};
  fmt::print("{}", arguments.json ? dump(listing, 2) + "\n" : report::library_text(listing));
  return 0;
}

host::Subject library_subject(const Arguments& arguments, model::Model& model) {
  host::Subject subject{model, {}, {{arguments.subject}}, {}, {}, false, true};
  subject.setup.libraries.insert(subject.setup.libraries.end(), arguments.plugins.begin(), arguments.plugins.end());
  const bool wants_gpu =
      arguments.device == "gpu" || (arguments.device == "auto" && host::read_image(arguments.subject).uses_cuda);
  subject.setup.on_gpu = wants_gpu && host::probe_gpu();
  if (arguments.device == "gpu" && !subject.setup.on_gpu) {
    throw Error("--device gpu: the NVIDIA driver finds no GPU; without the flag, all that needs none is checked");
  }
  if (const fs::path originals = model.path.parent_path() / project::kOriginalsFile;
      !model.path.empty() && fs::exists(originals)) {
    subject.originals = model::load(originals).proto;
  }
  return subject;
}

void add_flags(const Arguments& arguments, host::Subject& subject) {
  const onnx::GraphProto& graph = subject.model.proto.graph();
  read_inputs(arguments, subject);
  std::ranges::move(flagged_shapes(arguments, graph), std::back_inserter(subject.shapes));
  if (!arguments.reference.empty()) {
    subject.reference.original = model::load(arguments.reference);
  }
  if (!arguments.expect.empty()) {
    if (!subject.inputs) {
      throw Error("--expect: the values that it has must be for some inputs, but there are none; add --input");
    }
    subject.reference.values = host::load_expected(graph, arguments.expect, *subject.python);
  }
}

fs::path compile_for_debugging(const std::string& folder, bool on_gpu, project::Purpose purpose) {
  return project::compile(project::read_sources(folder),
                          {on_gpu ? project::gpu_toolchain({host::probe_gpu().value_or("90")}, purpose)
                                  : project::emulator_toolchain(purpose)})[0];
}

/// `folder` is the output folder that the subject comes from, if any.
int check_subject(const Arguments& arguments, const host::Subject& given, checks::Settings settings,
                  const Folder* folder = nullptr) {
  checks::WholeModel whole{given, {}, {}};
  host::Subject& subject = whole.subject;
  start_again_for(subject.setup.libraries, arguments);
  add_flags(arguments, subject);
  settings.timings = !arguments.html.empty();
  settings.save = arguments.sanitize && settings.save.empty() ? settings.failures : settings.save;
  checks::EngineSettings engine = engine_settings(arguments);
  if (folder != nullptr) {
    whole.target = folder->target();
    whole.known_shapes = folder->usual_shapes();
    engine.precision = arguments.fp16 || arguments.bf16 ? engine.precision : folder->precision();
  }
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
  if (arguments.sanitize && !result.saved.empty()) {
    const bool on_gpu = subject.setup.on_gpu;
    if (!result.has_sources && !on_gpu && host::read_image(arguments.subject).find_needed("libasan.").empty()) {
      note(
          "warning: the library was not compiled with -fsanitize=address,undefined, so only its calls of the C library "
          "are watched");
    }
    checks::sanitize(
        result, result.has_sources ? compile_for_debugging(settings.sources, on_gpu, project::Purpose::kSanitize) : "");
  }
  if (!arguments.no_engine && !subject.model.path.empty()) {
    host::TensorRt tensorrt;
    checks::check_engine(whole, tensorrt, engine, settings, result);
    result.needs_engine |= !arguments.engine.empty();
  }
  return conclude(arguments, result);
}

/// Of a library that has the specs' operators, without a model of the user's.
int check_examples(Arguments arguments, const GivenSpecs& specs, const fs::path& library, const std::string& sources) {
  if (!arguments.inputs.empty()) {
    throw Error(
        "--input: the values must be for a model, but there is none; `plugsmith build MODEL --spec` takes them");
  }
  if (!arguments.engine.empty()) {
    throw Error("--engine: it must be of a model, but there is none; add --model");
  }
  start_again_for({library}, arguments);
  const Json creators = host::describe_creators(library);
  const bool is_legacy = !creators.empty() && creators[0]["interface"] != "V3";
  const plan::Selection selection{target::Target::parse(is_legacy ? "8.6" : "11.0"), {}, {}, {}};
  spec::Specs offered = specs.with_kernels();
  const auto is_absent = [&](const auto& spec) {
    return std::ranges::none_of(creators, [&](const Json& one) { return one["name"] == spec->plugin_name(); });
  };
  if (!std::ranges::all_of(offered, is_absent)) {  // Else each is reported as not found.
    std::erase_if(offered, is_absent);
  }
  model::Model model = spec::example_model(offered);
  const plan::Plan plan = plan::make_plan(model, selection);
  for (const plan::Need& need : plan.with(plan::Remedy::kNone)) {
    note(fmt::format("warning: {} is not checked: {}", need.place, need.advice));
  }
  const plan::Rewiring rewiring =
      plan::rewire(model, plan, creators.empty() ? "" : creators[0]["namespace"].get<std::string>(), selection);
  arguments.subject = library;
  host::Subject subject = library_subject(arguments, model);
  subject.originals = rewiring.originals;
  subject.is_foreign = false;
  subject.incomplete = true;
  return check_subject(arguments, subject, check_settings(arguments, sources));
}

/// Its sources are gathered in the cache, where `replay --debug` and --sanitize find them.
int check_scaffold(const Arguments& arguments) {
  const GivenSpecs specs({arguments.subject});
  project::set_aside_stale_libraries(arguments.subject, specs.kernel_files());
  const target::Target target = target::Target::parse(project::SpecSource(arguments.subject).tensorrt());
  std::vector<plan::Plugin> plugins;
  for (const auto& spec : specs.with_kernels()) {
    plugins.push_back({spec->plugin_name(), spec->plugin_type(), nullptr});
  }
  if (plugins.empty()) {
    throw Error("{}: its spec no longer has any of its operators; run `plugsmith new` again", arguments.subject);
  }
  project::Files files = project::library_sources(plugins, "", target);
  files.merge(specs.sources(plugins));
  Arguments own = arguments;
  own.device = arguments.device != "auto"                  ? arguments.device
               : host::probe_gpu() && project::find_nvcc() ? "gpu"
                                                           : "cpu";
  Devices devices = choose_devices(own, target);
  const fs::path library = compile_for(devices, files).back();
  const fs::path sources = project::Cache().folder() / "scaffolds" / library.stem();
  std::ranges::for_each(files, [&](const auto& file) { write_file(sources / file.first, file.second); });
  return check_examples(own, specs, library, sources);
}

}  // namespace

int check(const Arguments& arguments) {
  if (project::is_scaffold(arguments.subject) && arguments.model.empty()) {
    return check_scaffold(arguments);
  }
  if (fs::is_regular_file(arguments.subject) && !arguments.subject.ends_with(".onnx")) {
    const GivenSpecs specs(arguments.specs, arguments.model.empty() ? spec::Specs()
                                                                    : project::read_stored_specs(
                                                                          fs::absolute(arguments.model).parent_path()));
    if (arguments.model.empty() && !arguments.specs.empty()) {
      return check_examples(arguments, specs, arguments.subject, "");
    }
    if (arguments.model.empty()) {
      if (!arguments.inputs.empty() || !arguments.expect.empty() || !arguments.reference.empty() ||
          arguments.sanitize || !arguments.html.empty() || !arguments.engine.empty()) {
        throw Error("checking {} needs a model that uses it; add --model, or give no other flag to list its creators",
                    arguments.subject);
      }
      start_again_for({arguments.subject}, arguments);
      return list_creators(arguments);
    }
    model::Model model = model::load(arguments.model);
    if (!arguments.specs.empty() && !fs::exists(model.path.parent_path() / project::kOriginalsFile)) {
      spec::check_model(model, specs.all());
    }
    return check_subject(arguments, library_subject(arguments, model), check_settings(arguments, ""));
  }
  if (!arguments.model.empty()) {
    throw Error("--model goes with a library, but {} is no file of one; give the path of the .so", arguments.subject);
  }
  Folder folder(arguments);
  return check_subject(arguments, folder.subject(arguments.device, {kShapeKinds.begin(), kShapeKinds.end()}),
                       check_settings(arguments, arguments.subject), &folder);
}

int replay(const Arguments& arguments) {
  checks::Saved saved(arguments.subject);
  if (arguments.debug && saved.sources.empty()) {
    throw Error(
        "--debug compiles an output folder's sources, but this case is of another library; compile that with -g "
        "yourself");
  }
  if (arguments.debug) {
    saved.setup.libraries.at(0) = compile_for_debugging(saved.sources, saved.setup.on_gpu, project::Purpose::kDebug);
  } else if (!arguments.plugins.empty()) {
    saved.setup.libraries.assign(arguments.plugins.begin(), arguments.plugins.end());
  }
  start_again_for(saved.setup.libraries, arguments);
  if (arguments.bare) {
    checks::replay_bare(saved);
    return 0;
  }
  return conclude(arguments, checks::replay(saved, arguments.checks));
}

}  // namespace plugsmith::cli

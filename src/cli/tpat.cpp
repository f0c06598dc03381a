// The command for TPAT's users: its flags, its plugins' names, and its files.
#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/devices.h"
#include "cli/verdict.h"
#include "project/compile.h"
#include "project/folder.h"
#include "report/json.h"
#include "report/text.h"

namespace plugsmith::cli {
namespace {

const fs::path kTpatFolder = "trt_plugin";

plan::Selection tpat_selection(const Arguments& arguments) {
  plan::Selection selection{target::Target::parse(arguments.tensorrt), {}, arguments.op_types, arguments.node_names};
  const Json names =
      Json::parse(arguments.tpat.plugin_names.empty() ? "{}" : arguments.tpat.plugin_names, nullptr, false);
  if (!names.is_object() || !std::ranges::all_of(names, [](const Json& name) {
        return name.is_string() && !name.get<std::string>().empty();
      })) {
    throw Error(R"(-p: expected JSON such as {{"node": "plugin"}}, but got {})", quote(arguments.tpat.plugin_names));
  }
  selection.tpat_names.emplace();
  for (const auto& [node, plugin] : names.items()) {
    if (target::is_built_in(plugin)) {
      throw Error("-p: TensorRT has an operator called {}, and would never look for the plugin; choose another name",
                  quote(plugin.get<std::string>()));
    }
    selection.node_names.push_back(node);
    selection.tpat_names->emplace(node, plugin);
  }
  if (selection.node_names.empty() && selection.op_types.empty()) {
    throw Error("expected nodes to replace, but there is no -n, -t or -p; `plugsmith scan` lists those that need it");
  }
  return selection;
}

/// The model's inputs at the smallest and the usual batch size.
std::vector<host::InputShapes> batch_shapes(const TpatArguments& arguments, const onnx::GraphProto& graph) {
  const auto& sizes = arguments.batch_sizes;
  if (arguments.dynamic != "true") {
    return {};
  }
  if (!sizes[0] || !std::ranges::is_sorted(sizes)) {
    throw Error("-dynamic true needs -min, -opt and -max, in that order of size");
  }
  return {host::plausible_shapes(graph, *sizes[0]), host::plausible_shapes(graph, *sizes[1])};
}

/// A file that differs is kept beside the new one, since the user may have edited it.
void place(const fs::path& path, const std::string& contents, bool may_be_edited) {
  if (may_be_edited && fs::exists(path) && read_file(path) != contents) {
    const fs::path backup = fmt::format("{}.{}.bak", path.string(), hash_of_file(path).substr(0, 8));
    fs::rename(path, backup);
    note(fmt::format("warning: {} was different, and is now {}", path.string(), backup.string()));
  }
  replace_file(path, [&](const fs::path& partial) { write_file(partial, contents); });
}

void save_beside(model::Model& model, const fs::path& path) {
  const fs::path folder = fs::absolute(path).parent_path();
  fs::create_directories(folder);
  const ScratchFolder scratch(folder);
  model::save(model, scratch.path() / path.filename());
  for (const fs::path& name : {fs::path(path.filename().string() + ".data"), path.filename()}) {
    if (fs::exists(scratch.path() / name)) {
      fs::rename(scratch.path() / name, folder / name);
    }
  }
}

}  // namespace

int tpat(const Arguments& arguments) {
  const plan::Selection selection = tpat_selection(arguments);
  model::Model model = model::load(arguments.subject);
  if (fs::exists(arguments.output) &&
      (fs::equivalent(arguments.output, model.path) || fs::is_directory(arguments.output))) {
    throw Error("-o: expected a new file for the model, but {} is the input or a folder", arguments.output);
  }
  checks::WholeModel whole{{model, {}, {}, {}, batch_shapes(arguments.tpat, model.proto.graph())},
                           checks::Baseline{model},
                           selection.target};
  host::Subject& subject = whole.subject;
  const plan::Plan plan = plan::make_plan(model, selection);
  for (const plan::Need& need : plan.survey.needs) {
    if (need.is_chosen && need.plugin.empty()) {
      throw Fault("unresolved", "{}: {}", need.place, need.advice);
    }
  }
  const plan::Rewiring rewiring = plan::rewire(model, plan, "", selection);
  const Devices devices = choose_devices(arguments, selection.target);
  subject.originals = rewiring.originals;
  subject.is_frugal = true;
  subject.setup.on_gpu = devices.check_on_gpu;
  subject.incomplete = !plan.with(plan::Remedy::kNone).empty();

  for (const plan::Plugin& plugin : rewiring.plugins) {
    const project::Files sources = project::tpat_sources(plugin);
    const std::vector<fs::path> libraries = project::compile(sources, devices.toolchains);
    std::ranges::for_each(sources, [](const auto& file) { place(kTpatFolder / file.first, file.second, true); });
    place(kTpatFolder / "lib" / (plugin.name + ".so"), read_file(libraries.front()), false);
    subject.setup.libraries.push_back(libraries.back());
  }
  const checks::Result checked = check_all(whole, check_settings(arguments, ""));
  save_beside(model, arguments.output);
  if (!checked.findings.empty()) {
    throw Fault(checked.findings[0].kind, "{}", report::check_text(checked));
  }
  const int status = exit_status(arguments, checked);
  fmt::print(
      "{}", arguments.json
                ? dump(report::build_json(plan, rewiring, selection.target, checked, status == 0), 2) + "\n"
                : fmt::format(
                      "{}{}Wrote {}, and the plugins in {}{}\n", report::plan_text(plan, selection.target),
                      report::check_text(checked), arguments.output, (kTpatFolder / "lib").string(),
                      devices.has_gpu_library
                          ? ""
                          : "\nThey are for the emulator, so TensorRT can build an engine with them, but not run it."));
  fmt::print(stderr, "{}", status == kUnchecked ? report::unchecked_text(checked) : "");
  return status;
}

}  // namespace plugsmith::cli

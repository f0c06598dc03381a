// `build` for TPAT's users: its flags, its plugins' names, and its files.
#include <cstring>

#include "base/text.h"
#include "cli/commands.h"
#include "pipeline/build.h"
#include "pipeline/verdict.h"
#include "project/folder.h"
#include "report/json.h"
#include "report/text.h"

namespace plugsmith::cli {
namespace {

/// From -p: the plugins' names, by node.
std::map<std::string, std::string> given_names(const TpatArguments& arguments) {
  const Json names = Json::parse(arguments.plugin_names.empty() ? "{}" : arguments.plugin_names, nullptr, false);
  const auto is_name = [](const Json& name) { return name.is_string() && !name.get<std::string>().empty(); };
  if (!names.is_object() || !std::ranges::all_of(names, is_name)) {
    throw Error(R"(-p: expected JSON such as {{"node": "plugin"}}, but got {})", quote(arguments.plugin_names));
  }
  for (const Json& plugin : names) {
    if (target::is_built_in(plugin)) {
      throw Error("-p: TensorRT has an operator called {}, and would never look for the plugin; choose another name",
                  quote(plugin.get<std::string>()));
    }
  }
  return names;
}

/// A plugin's name also names files, which nvcc hands to a shell in double quotes.
std::string safe_for_files(std::string name) {
  constexpr size_t kLongest = 200;
  std::ranges::replace_if(
      name, [](unsigned char c) { return c < ' ' || std::strchr("/\"\\$`", c) != nullptr; }, '_');
  return name.size() > kLongest ? name.substr(0, kLongest - 32) + hash_of(name) : name;
}

pipeline::BuildOptions translate(const Arguments& arguments) {
  const std::map<std::string, std::string> given = given_names(arguments.tpat);
  pipeline::BuildOptions how = arguments.build;
  plan::Selection& selection = how.plan.selection;
  for (const auto& [node, plugin] : given) {
    selection.labels.insert(node);
  }
  if (selection.labels.empty() && selection.op_types.empty()) {
    throw Error("expected nodes to replace, but there is no -n, -t or -p; `plugsmith scan` lists those that need it");
  }
  how.plan.only_selected = true;
  how.plan.fuses = false;
  how.name_space = "";
  // Equal nodes share the plugin that is named after the first.
  how.plugin_name =
      [given, firsts = std::map<const op::Implementation*, std::string>()](const plan::PluginCall& call) mutable {
        const std::string& node = call.labels.front();
        return safe_for_files(given.contains(node)
                                  ? given.at(node)
                                  : "tpat_" + firsts.try_emplace(call.implementation.get(), node).first->second);
      };
  return how;
}

/// The model's inputs at the smallest and the usual batch size.
std::vector<runtime::InputShapes> batch_shapes(const TpatArguments& arguments, const onnx::GraphProto& graph) {
  const auto& sizes = arguments.batch_sizes;
  if (arguments.dynamic != "true") {
    return {};
  }
  if (!sizes[0] || !std::ranges::is_sorted(sizes)) {
    throw Error("-dynamic true needs -min, -opt and -max, in that order of size");
  }
  return {runtime::plausible_shapes(graph, *sizes[0]), runtime::plausible_shapes(graph, *sizes[1])};
}

/// As TPAT lays a plugin out: src/NAME.cu is a whole library, beside src/NAME.h and the headers that it needs.
project::Files tpat_sources(const plan::Plugin& plugin, const target::Target& target) {
  const project::EntryPoint entry = project::entry_point({plugin}, target);
  project::Files files = {{"src/" + plugin.name + ".h", "#pragma once\n\n" + entry.declarations}};
  std::string kernels;
  for (auto& [path, contents] : project::library_sources({plugin}, "", target)) {
    if (path.starts_with(project::kGeneratedFolder) || path == project::kGeneratedList) {
      kernels += contents;
    } else if (path.ends_with(".cu")) {
      kernels += fmt::format("#include \"{}h\"\n", path.substr(std::strlen("src/")));
      files[path + "h"] = std::move(contents);
    } else if (!path.ends_with(".cpp")) {
      files[path] = std::move(contents);
    }
  }
  files["src/" + plugin.name + ".cu"] = fmt::format(
      "{}\n#include \"{}.h\"\n\nconst char kPluginNamespace[] = \"\";\n\n{}", kernels, plugin.name, entry.exports);
  return files;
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

/// A library for each plugin under the current folder, and the model at -o.
class TpatFiles final : public pipeline::Destination {
 public:
  explicit TpatFiles(const Arguments& arguments) : arguments_(arguments) {}

  runtime::Setup compile(const pipeline::Built& built, checks::Subject& subject,
                         const pipeline::GivenSpecs& /*specs*/) override {
    for (const plan::Diagnosis& diagnosis : built.plan.diagnoses) {
      if (diagnosis.is_selected && diagnosis.plugin.empty()) {
        throw Fault("unresolved", "{}: {}", diagnosis.place, diagnosis.advice);
      }
    }
    subject.shapes = batch_shapes(arguments_.tpat, subject.model.proto.graph());
    devices = pipeline::choose_devices(arguments_, built.plan.options.target);
    runtime::Setup setup{{}, devices.check_on_gpu};
    for (const plan::Plugin& plugin : built.plugins) {
      const project::Files sources = tpat_sources(plugin, built.plan.options.target);
      const std::vector<fs::path> libraries = project::compile(sources, devices.toolchains);
      for (const auto& [path, contents] : sources) {
        place(fs::path(project::kTpatFolder) / path, contents, true);
      }
      place(folder_of_libraries / (plugin.name + ".so"), read_file(libraries.front()), false);
      setup.libraries.push_back(libraries.back());
    }
    return setup;
  }

  void write(pipeline::Built& /*built*/, checks::WholeModel& whole) override {
    save_beside(whole.subject.model, arguments_.output);
  }

  const fs::path folder_of_libraries = fs::path(project::kTpatFolder) / "lib";
  pipeline::Devices devices;

 private:
  const Arguments& arguments_;
};

}  // namespace

int tpat(const Arguments& arguments) {
  const pipeline::BuildOptions how = translate(arguments);
  if (fs::is_directory(arguments.output)) {
    throw Error("-o: expected a new file for the model, but {} is a folder", arguments.output);
  }
  TpatFiles files(arguments);
  const pipeline::Built built = pipeline::build(arguments.subject, files, arguments, how);
  const checks::Result& checked = built.checked;
  if (!checked.findings.empty()) {
    throw Fault(checked.findings[0].kind, "{}", report::check_text(checked));
  }
  const int status = pipeline::exit_status(arguments, checked);  // Nodes that were not selected are no concern of it.
  std::string text = report::plan_text(built.plan) + report::check_text(checked);
  text += fmt::format("Wrote {}, and the plugins in {}\n", arguments.output, files.folder_of_libraries.string());
  if (!files.devices.has_gpu_library) {
    text += "They are for the emulator, so TensorRT can build an engine with them, but not run it.\n";
  }
  fmt::print("{}", arguments.json ? dump(report::build_json(built.plan, built.plugins, checked, status == 0), 2) + "\n"
                                  : text);
  fmt::print(stderr, "{}", status == pipeline::kUnchecked ? report::unchecked_text(checked) : "");
  return status;
}

}  // namespace plugsmith::cli

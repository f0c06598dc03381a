#include "project/scaffold.h"

#include <set>

#include "base/embedded.h"
#include "base/text.h"
#include "project/folder.h"
#include "project/headers.h"
#include "project/libraries.h"
#include "spec/print.h"
#include "spec/read.h"

namespace plugsmith::project {
namespace {

const fs::path kGenerated = "generated";
const fs::path kStoredSpecs = "specs";

Json read_scaffold(const fs::path& folder) {
  Json record = find_record(folder / kScaffoldFile);
  return record.is_object() && record["spec"].is_string() && record["kernels"].is_object() ? record : Json();
}

std::string kernel_name(const spec::Spec& spec) { return spec::plain_name(spec.name) + ".cu"; }

/// Empty if the folder has no scaffold for that spec's operator.
fs::path kernel_in(const fs::path& folder, const spec::Spec& spec) {
  Json record = read_scaffold(folder);
  const Json name = record.is_null() ? Json() : record["kernels"][spec.folder];
  return name.is_string() ? folder / fs::path(name.get<std::string>()).filename() : fs::path();
}

void check_room(const fs::path& folder, const fs::path& spec_file, const Files& files) {
  Json record = read_scaffold(folder);
  const fs::path earlier = record.is_null() ? fs::path() : folder / record["spec"].get<std::string>();
  if (fs::exists(earlier) && !fs::equivalent(earlier, spec_file)) {
    throw Error("-o: {} is the scaffold of {}; choose another folder, or put both specs in one file", folder.string(),
                earlier.lexically_normal().string());
  }
  std::vector<std::string> paths = {kScaffoldFile};
  std::ranges::transform(files, std::back_inserter(paths), [](const auto& file) { return file.first; });
  for (const std::string& path : paths) {
    const bool is_ours = !record.is_null() && (path == kScaffoldFile || record["files"].contains(path));
    if (!is_ours && fs::exists(fs::symlink_status(folder / path))) {
      throw Error("-o: {} is in the way, and plugsmith did not write it; choose another folder",
                  (folder / path).string());
    }
  }
}

/// The file and, in turn, those that it includes from beside itself.
void collect_includes(const fs::path& file, std::map<fs::path, std::string>& found) {
  if (!found.contains(file) && fs::is_regular_file(file)) {
    for (const std::string& name : included_names(found[file] = read_file(file))) {
      if (fs::path(name).is_relative()) {
        collect_includes((file.parent_path() / name).lexically_normal(), found);
      }
    }
  }
}

}  // namespace

bool is_scaffold(const fs::path& folder) { return !read_scaffold(folder).is_null(); }

std::map<fs::path, bool> write_scaffold(const fs::path& folder, const spec::Specs& specs,
                                        const ScaffoldOptions& options) {
  const fs::path& spec_file = specs.at(0)->file;
  Json record = {{"format", kFolderFormat},
                 {"plugins", Json::array()},
                 {"tensorrt", options.target.text},
                 {"spec", fs::proximate(spec_file, fs::absolute(folder)).string()},
                 {"kernels", Json::object()}};
  std::vector<plan::Plugin> plugins;
  Files files;
  Files kernels;
  for (const auto& spec : specs) {
    const std::string earlier = kernel_in(folder, *spec).filename();
    const std::string name = !earlier.empty() ? earlier : options.kernel.empty() ? kernel_name(*spec) : options.kernel;
    kernels[name] = spec::print_skeleton(*spec);
    record["kernels"][spec->folder] = name;
    record["plugins"].push_back(spec->plugin_name());
    plugins.push_back({spec->plugin_name(), spec->plugin_type()});
    for (auto& [path, contents] : spec::print_operator(*spec, "../../" + name)) {
      files[kGenerated / path] = std::move(contents);
    }
  }
  for (auto& [path, contents] : library_sources(plugins, "", options.target)) {
    files[kGenerated / fs::path(path).lexically_relative("src")] = std::move(contents);
  }
  files["CMakeLists.txt"] =
      cmake_lists(files, default_architectures(options.target), kGenerated, options.library) +
      fill_template("test.cmake.in", {{"SPEC", cmake_literal(record["spec"].get<std::string>())}});
  files[kGenerated / "spec.schema.json"] = embedded_files().at("docs/spec.schema.json");
  if (options.has_makefile) {
    files["Makefile"] = fill_template("Makefile.in", {{"LIBRARY", options.library}});
  }
  check_is_folder(folder);
  const auto fill = [&](const fs::path& fresh) {
    for (const auto& [path, contents] : files) {
      write_file(fresh / path, contents);
    }
  };
  const auto lock = write_folder(folder, record, fill, kScaffoldFile,
                                 [&](const fs::path& place) { check_room(place, spec_file, files); });

  std::map<fs::path, bool> own;
  for (const auto& [name, skeleton] : kernels) {
    if ((own[folder / name] = !fs::exists(fs::symlink_status(folder / name)))) {
      write_file(folder / name, skeleton);
    }
  }
  return own;
}

SpecSource::SpecSource(const fs::path& path) : file_(path) {
  if (fs::is_directory(path)) {
    Json record = read_scaffold(scaffold_ = path);
    if (record.is_null()) {
      throw Error("{}: expected a spec, or a folder that `plugsmith new` wrote, but this folder has no valid {}",
                  path.string(), kScaffoldFile);
    }
    file_ = fs::proximate(path / record["spec"].get<std::string>());
  }
}

std::string SpecSource::tensorrt() const { return read_scaffold(scaffold_).value("tensorrt", "any"); }

bool SpecSource::covers(const spec::Spec& spec) const {
  return scaffold_.empty() || !kernel_in(scaffold_, spec).empty();
}

std::set<fs::path> SpecSource::kernels(const spec::Spec& spec) const {
  const fs::path home = file_.has_parent_path() ? file_.parent_path() : ".";
  std::set<fs::path> found = {kernel_in(scaffold_.empty() ? home : scaffold_, spec)};
  if (scaffold_.empty()) {
    found.insert(home / kernel_name(spec));
    for (const auto& entry : fs::directory_iterator(home)) {
      std::error_code unreadable;
      found.insert(fs::exists(entry.path() / kScaffoldFile, unreadable) ? kernel_in(entry.path(), spec) : "");
    }
  }
  std::erase_if(found, [](const fs::path& path) { return !fs::is_regular_file(path); });
  return found;
}

fs::path SpecSource::find_kernel(const spec::Spec& spec) const {
  const fs::path home = file_.has_parent_path() ? file_.parent_path() : ".";
  const std::set<fs::path> found = kernels(spec);
  if (found.size() > 1) {
    throw Error("{}: {} has two kernels, {} and {}; give --spec the folder of one, or remove the other", spec.place,
                quote(spec.name), found.begin()->string(), found.rbegin()->string());
  }
  if (found.empty()) {
    throw Error(
        "{}: expected the kernel of {} in a scaffold beside the spec, but there is none; run `plugsmith new {} -o {}`, "
        "or give --spec the scaffold's folder",
        spec.place, quote(spec.name), shell_word(file_.string()),
        shell_word((scaffold_.empty() ? home / "kernels" : scaffold_).string()));
  }
  return *found.begin();
}

std::vector<fs::path> with_includes(const fs::path& kernel) {
  std::map<fs::path, std::string> found;
  collect_includes(fs::absolute(kernel).lexically_normal(), found);
  std::vector<fs::path> files;
  for (const auto& [path, contents] : found) {
    files.push_back(path);
  }
  return files;
}

void set_aside_stale_libraries(const fs::path& scaffold, const std::vector<fs::path>& sources) {
  for (const fs::path& folder : {scaffold, scaffold / "cpu"}) {
    for (const std::string& name : {std::string("plugins"), resolved(scaffold).filename().string()}) {
      const fs::path library = folder / ("lib" + name + ".so");
      const auto is_later = [&](const fs::path& file) {
        return fs::last_write_time(file) > fs::last_write_time(library);
      };
      if (fs::is_regular_file(library) && std::ranges::any_of(sources, is_later)) {
        set_aside(library);
      }
    }
  }
}

Files user_sources(const spec::Spec& spec, const fs::path& kernel) {
  std::map<fs::path, std::string> found;
  const fs::path first = fs::absolute(kernel).lexically_normal();
  collect_includes(first, found);
  fs::path root = first.parent_path();
  for (const auto& [path, contents] : found) {
    while (*path.lexically_relative(root).begin() == "..") {
      root = root.parent_path();
    }
  }
  const fs::path place = fs::path(kUserFolder) / spec.folder;
  Files files;
  for (auto& [path, contents] : found) {
    files[place / path.lexically_relative(root)] = std::move(contents);
  }
  for (auto& [path, contents] :
       spec::print_operator(spec, (place / first.lexically_relative(root)).lexically_relative("src"))) {
    files["src/" + path] = std::move(contents);
  }
  return files;
}

std::vector<fs::path> reference_modules(const spec::Spec& spec) {
  std::vector<fs::path> modules;
  for (std::vector<fs::path> pending = {spec.reference}; !pending.empty();) {
    const fs::path module = pending.back();
    pending.pop_back();
    if (std::ranges::count(modules, module) > 0 || !fs::is_regular_file(module)) {
      continue;
    }
    modules.push_back(module);
    for (const std::string& line : split(read_file(module), '\n')) {
      if (const std::vector<std::string> words = split(trimmed(line), ' ');
          words.size() > 1 && (words[0] == "import" || words[0] == "from")) {
        pending.push_back(module.parent_path() / (words[1].substr(0, words[1].find_first_of(",./\r")) + ".py"));
      }
    }
  }
  return modules;
}

Files stored_spec(const spec::Spec& spec) {
  const fs::path place = kStoredSpecs / spec.folder;
  Files files = {{place / "spec.yaml", read_file(spec.file)}};
  for (const fs::path& module : reference_modules(spec)) {
    files.emplace(place / module.filename(), read_file(module));
  }
  return files;
}

spec::Specs read_stored_specs(const fs::path& folder) {
  spec::Specs specs;
  if (!fs::is_directory(folder / kStoredSpecs) || !fs::exists(folder / kOriginalsFile)) {
    return specs;
  }
  for (const auto& entry : fs::directory_iterator(folder / kStoredSpecs)) {
    const fs::path file = entry.path() / "spec.yaml";
    for (const auto& one : fs::is_regular_file(file) ? spec::parse_specs(read_file(file), file) : spec::Specs()) {
      if (one->folder == entry.path().filename()) {
        spec::Spec own = *one;
        own.reference = own.reference.empty() ? "" : entry.path() / own.reference.filename();
        specs.push_back(std::make_shared<spec::Spec>(std::move(own)));
      }
    }
  }
  return specs;
}

}  // namespace plugsmith::project

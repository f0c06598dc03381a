#include "cli/overwrites.h"

#include <set>

#include "base/error.h"
#include "model/weights.h"
#include "pipeline/specs.h"
#include "project/folder.h"

namespace plugsmith::cli {
namespace {

/// Paths with their links resolved. A file need not exist.
class FileSet {
 public:
  const std::set<fs::path>& paths() const { return paths_; }

  void add(const fs::path& path) {
    if (!path.empty()) {
      paths_.insert(resolved(path));
    }
  }

  void add_all(const std::vector<fs::path>& paths) {
    for (const fs::path& path : paths) {
      add(path);
    }
  }

  void add_tree(const fs::path& folder) {
    std::error_code absent;
    for (const auto& entry : fs::recursive_directory_iterator(resolved(folder), absent)) {
      add(entry.path());
    }
  }

  /// A model, and its external data.
  void add_model(const fs::path& path) {
    add(path);
    if (fs::is_regular_file(path)) {
      model::Model model = model::load(path);
      paths_.merge(model::data_files(model));
    }
  }

  /// What plugsmith keeps in an output folder, and would compile there.
  void add_output_folder(const fs::path& folder) {
    add_all(project::generated_files(folder));
    add_tree(folder / "src");
  }

  void add_specs(const std::vector<std::string>& paths, bool with_kernels) {
    const pipeline::GivenSpecs specs(paths);
    for (const auto& spec : specs.all()) {
      add(spec->file);
      add_model(spec->definition);
      add_all(project::reference_modules(*spec));
      for (const spec::TritonLaunch& launch : spec->triton) {
        add(launch.file);
      }
    }
    if (with_kernels) {
      add_all(specs.kernel_files());
    }
  }

  /// A saved case, and the libraries and sources that it names.
  void add_case(const fs::path& folder) {
    if (!fs::is_regular_file(folder / "case.json")) {
      return;
    }
    Json record = Json::parse(read_file(folder / "case.json"), nullptr, false);
    for (const char* name : {"case.json", "node.onnx", "original.pb", "trtexec.txt"}) {
      add(folder / name);
    }
    for (const auto& entry : fs::directory_iterator(folder)) {
      if (entry.path().extension() == ".bin" || entry.path().extension() == ".npy") {
        add(entry.path());
      }
    }
    if (!record.is_object()) {
      return;
    }
    for (const Json& library : record["libraries"]) {
      add(library.is_string() ? library.get<std::string>() : "");
    }
    if (record["sources"].is_string() && !record["sources"].get<std::string>().empty()) {
      add_output_folder(record["sources"].get<std::string>());
    }
  }

  bool has(const fs::path& path) const {
    std::error_code absent;
    if (paths_.contains(path)) {
      return true;
    }
    return fs::is_regular_file(path, absent) && fs::hard_link_count(path) > 1 &&
           std::ranges::any_of(paths_, [&](const fs::path& other) { return fs::equivalent(path, other, absent); });
  }

 private:
  std::set<fs::path> paths_;
};

bool writes_scaffolds(const std::string& command) { return command == "new" || command == "tpg generate"; }

/// The cases in the folder of --save, any of which may be saved again.
void add_saved_cases(const fs::path& folder, FileSet& files) {
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(resolved(folder), absent)) {
    if (fs::exists(entry.path() / "case.json", absent)) {
      files.add_tree(entry.path());
    }
  }
}

FileSet files_written(const std::string& command, const Arguments& arguments) {
  FileSet files;
  const fs::path output = resolved(arguments.output.empty() ? "." : arguments.output);
  files.add(arguments.html);
  files.add(arguments.effort.timing_cache);
  if (!arguments.checks.save.empty()) {
    add_saved_cases(arguments.checks.save, files);
  }
  if (command == "build") {
    files.add(arguments.engine);
    files.add_all(project::generated_files(output));
    files.add_tree(output / project::kUserFolder);
    const pipeline::GivenSpecs specs(arguments.specs);
    for (const auto& spec : specs.all()) {
      for (const auto& [path, contents] : project::stored_spec(*spec)) {
        files.add(output / path);
      }
    }
  } else if (command == "new") {
    files.add_all(project::recorded_files(output, project::kScaffoldFile));
  } else if (command == "tpg generate") {
    std::error_code absent;
    for (const auto& entry : fs::directory_iterator(output, absent)) {
      if (fs::exists(entry.path() / project::kScaffoldFile, absent)) {
        files.add_all(project::recorded_files(entry.path(), project::kScaffoldFile));
      }
    }
  } else {
    files.add(arguments.output);
  }
  if (command == "tpat") {
    files.add(arguments.output + ".data");
    files.add_tree(fs::path(project::kTpatFolder) / "src");
    files.add_tree(fs::path(project::kTpatFolder) / "lib");
  }
  return files;
}

/// The files that the flags name, without those that these refer to.
FileSet files_given(const std::string& command, const Arguments& arguments) {
  FileSet files;
  files.add_all({arguments.subject, arguments.check.model, arguments.check.reference, arguments.check.expect});
  files.add_all({arguments.plugins.begin(), arguments.plugins.end()});
  for (const std::string& input : arguments.inputs) {
    files.add(input);
    for (size_t at = input.find('='); at != std::string::npos; at = input.find('=', at + 1)) {
      files.add(input.substr(at + 1));  // Both the name and the path may contain "=".
    }
  }
  if (command != "build") {
    files.add(arguments.engine);
  }
  return files;
}

/// External data, specs with their references and kernels, and the contents of a folder that is the subject.
void add_indirect_files(const std::string& command, const Arguments& arguments, FileSet& files) {
  const fs::path subject = arguments.subject;
  std::vector<std::string> specs = arguments.specs;
  files.add_model(arguments.check.reference);
  if (writes_scaffolds(command)) {
    specs.push_back(subject);
  } else if (command == "replay") {
    files.add_case(subject);
  } else if (project::is_scaffold(subject)) {
    files.add_specs({subject}, true);
    files.add_all(project::recorded_files(subject, project::kScaffoldFile));
  } else if (fs::is_directory(subject)) {
    files.add_model(subject / project::kModelFile);
  } else if (command == "check") {
    files.add_model(arguments.check.model);
    const fs::path home = fs::absolute(fs::path(".") / arguments.check.model).parent_path();
    if (fs::exists(home / project::kOriginalsFile)) {
      files.add_output_folder(home);
    }
  } else if (command != "__call") {
    files.add_model(subject);
  }
  files.add_specs(specs, !writes_scaffolds(command));
  for (const std::string& spec : arguments.specs) {
    if (fs::is_directory(spec)) {
      files.add_all(project::recorded_files(spec, project::kScaffoldFile));
    }
  }
}

void refuse_overwrites(const std::string& command, const Arguments& arguments) {
  const FileSet written = files_written(command, arguments);
  FileSet read = files_given(command, arguments);
  if ((command == "run" || command == "check" || command == "bench") &&
      fs::exists(fs::path(arguments.subject) / project::kReportFile)) {
    read.add_output_folder(arguments.subject);
  }
  // Loading a large model twice takes time, and nothing can be lost unless an output is there already.
  if (std::ranges::any_of(written.paths(), [](const fs::path& path) { return fs::is_regular_file(path); })) {
    add_indirect_files(command, arguments, read);
  }
  for (const fs::path& path : written.paths()) {
    if (read.has(path) && !fs::is_directory(path)) {
      throw Error("the result would replace the input, {}; choose another path", path.string());
    }
  }
  if (command == "build" && !arguments.engine.empty()) {
    FileSet folder;
    folder.add_output_folder(resolved(arguments.output));
    if (folder.has(resolved(arguments.engine)) ||
        is_inside(resolved(arguments.engine), resolved(arguments.output) / "src")) {
      throw Error("--engine: expected a file of its own, such as model.engine, but got {}", arguments.engine);
    }
  }
}

}  // namespace

std::list<FolderLock> claim_outputs(const std::string& command, const Arguments& arguments) {
  refuse_overwrites(command, arguments);
  std::list<FolderLock> locks;
  if (command == "tpat") {
    // The set's order is the same in every process, so that no two wait for each other.
    for (const fs::path& folder : std::set{resolved(project::kTpatFolder), resolved(arguments.output).parent_path()}) {
      locks.emplace_back(folder);
    }
  }
  return locks;
}

}  // namespace plugsmith::cli

#include "project/folder.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <set>

#include "base/error.h"
#include "base/isolate.h"
#include "base/text.h"

namespace plugsmith::project {
namespace {

/// What any output folder may have, beside src/.
constexpr std::array kUsualFiles = {kModelFile,         "model.onnx.data",         kOriginalsFile, kReportFile,
                                    kGpuLibrary,        kEmulatorLibrary,          "README.md",    "CMakeLists.txt",
                                    kOriginalGraphFile, "original-graph.onnx.data"};

/// Hashes by relative path.
using Manifest = std::map<std::string, std::string>;

/// Everything but folders, as relative paths. Links are not followed.
std::set<std::string> list_files(const fs::path& folder) {
  std::set<std::string> files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_symlink() || !entry.is_directory()) {
      files.insert(entry.path().lexically_relative(folder));
    }
  }
  return files;
}

/// What an earlier build wrote. A report can be edited, so only paths that stay in the folder are believed.
Manifest read_manifest(const fs::path& folder, const std::string& report_file) {
  Manifest manifest;
  if (Json report = find_record(folder / report_file); report.is_object()) {
    for (const auto& [path, hash] : report["files"].items()) {
      const fs::path normal = fs::path(path).lexically_normal();
      if (hash.is_string() && normal.is_relative() && !normal.empty() && *normal.begin() != "..") {
        manifest[path] = hash;
      }
    }
    manifest[report_file] = hash_of_file(folder / report_file);
  }
  return manifest;
}

bool present(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }

/// Copies each file that is about to be replaced or removed, and is not as we left it, into the new folder.
void back_up_edits(const fs::path& folder, const Manifest& old, std::set<std::string> affected, const fs::path& fresh) {
  for (const auto& [path, hash] : old) {
    affected.insert(path);
  }
  for (const std::string& path : affected) {
    if (!fs::is_regular_file(folder / path) || (old.contains(path) && old.at(path) == hash_of_file(folder / path))) {
      continue;
    }
    const std::string backup = path + backup_suffix(folder / path);
    fs::create_directories((fresh / backup).parent_path());
    fs::copy_file(folder / path, fresh / backup);
    note(fmt::format("warning: {} was changed by hand; that version is kept as {}", (folder / path).string(),
                     (folder / backup).string()));
  }
}

/// Swaps the two folders in one step. That would take the user's own files away, and strand a shell that is inside.
bool exchange(const fs::path& folder, const Manifest& old, const fs::path& fresh) {
  if (!fs::current_path().lexically_relative(folder).string().starts_with("..")) {
    return false;
  }
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    const std::string path = entry.path().lexically_relative(folder);
    const auto next = old.lower_bound(path + "/");
    if (!old.contains(path) && (next == old.end() || !next->first.starts_with(path + "/"))) {
      return false;
    }
  }
  fs::permissions(fresh, fs::status(folder).permissions());
  return renameat2(AT_FDCWD, fresh.c_str(), AT_FDCWD, folder.c_str(), RENAME_EXCHANGE) == 0;
}

/// File by file, each in one step, with the report last. Whatever could fail is done before the first is replaced.
void move_files(const fs::path& folder, const Manifest& old, const fs::path& fresh, const std::string& report_file) {
  std::set<std::string> files = list_files(fresh);
  for (const std::string& path : files) {
    fs::create_directories((folder / path).parent_path());
    if (fs::is_directory(fs::symlink_status(folder / path)) ||
        access((folder / path).parent_path().c_str(), W_OK) != 0) {
      throw Error("{}: cannot put a file there, since it is a folder or is in a read-only one; move that away",
                  (folder / path).string());
    }
  }
  for (const auto& [path, hash] : old) {
    if (!files.contains(path) && fs::is_regular_file(folder / path)) {
      fs::remove(folder / path);
    }
  }
  files.erase(report_file);
  for (const std::string& path : files) {
    fs::rename(fresh / path, folder / path);
  }
  fs::rename(fresh / report_file, folder / report_file);
}

/// The moves take milliseconds, in a process that finishes them even if this one and its group are killed.
void merge(const fs::path& folder, const Manifest& old, const fs::path& fresh, const std::string& report_file) {
  isolate([&] {
    setsid();
    prctl(PR_SET_PDEATHSIG, 0);
    move_files(folder, old, fresh, report_file);
    return Json();
  });
}

/// Beside the folder if files can be renamed from there into it; else inside, as when it is a mounted volume.
fs::path staging_place(const fs::path& folder) {
  struct statx status {};
  const bool is_mount =
      statx(AT_FDCWD, folder.c_str(), 0, 0, &status) == 0 && (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
  return present(folder) && (is_mount || access(folder.parent_path().c_str(), W_OK) != 0) ? folder
                                                                                          : folder.parent_path();
}

}  // namespace

Json find_record(const fs::path& path) {
  Json report = fs::is_regular_file(path) ? Json::parse(read_file(path), nullptr, false) : Json();
  if (!report.is_object() || !report["format"].is_number_integer() || !report["plugins"].is_array()) {
    return nullptr;
  }
  if (report["format"] > kFolderFormat) {
    throw Error("{}: it has format {}, but this plugsmith reads up to {}; upgrade plugsmith", path.string(),
                report["format"].get<int>(), kFolderFormat);
  }
  return report;
}

Json read_report(const fs::path& folder) {
  Json report = find_record(folder / kReportFile);
  if (report.is_null()) {
    throw Error("{}: expected a folder that `plugsmith build` wrote, but {}; build it first", folder.string(),
                fs::is_directory(folder) ? "it has no valid report.json"
                : fs::exists(folder)     ? "this is a file"
                                         : "there is no such folder");
  }
  return report;
}

std::vector<fs::path> recorded_files(const fs::path& folder, const std::string& report_file) {
  std::vector<fs::path> files;
  for (const auto& [path, hash] : read_manifest(folder, report_file)) {
    files.push_back(folder / path);
  }
  return files;
}

std::vector<fs::path> generated_files(const fs::path& folder) {
  std::vector<fs::path> files = recorded_files(folder, kReportFile);
  for (const char* name : kUsualFiles) {
    files.push_back(folder / name);
  }
  return files;
}

bool has_sources(const fs::path& folder) { return fs::is_directory(folder / "src"); }

Files read_sources(const fs::path& folder) {
  if (!fs::is_regular_file(folder / "src/plugsmith/tensorrt/exports.map")) {
    throw Error("{}: its library must be compiled, but sources are missing from src/; build it again", folder.string());
  }
  Files sources;
  for (const auto& entry :
       fs::recursive_directory_iterator(folder / "src", fs::directory_options::follow_directory_symlink)) {
    if (entry.is_regular_file() && !entry.path().filename().string().starts_with('.')) {  // Editors keep hidden files.
      sources["src" / entry.path().lexically_relative(folder / "src")] = read_file(entry.path());
    }
  }
  return sources;
}

void check_is_folder(const fs::path& folder) {
  if (folder.empty() || (present(folder) && !fs::is_directory(folder))) {
    throw Error("-o: expected a folder, but {} is not one; choose another path", quote(folder.string()));
  }
}

void check_destination(const fs::path& folder) {
  check_is_folder(folder);
  const fs::path target = resolved(folder);
  if (!find_record(target / kReportFile).is_null()) {
    return;
  }
  std::vector<fs::path> paths = generated_files(target);
  paths.push_back(target / "src");
  for (const fs::path& path : paths) {
    if (present(path)) {
      throw Error("-o: {} is in the way, and plugsmith did not write it; choose a new or empty folder",
                  (folder / path.lexically_relative(target)).string());
    }
  }
}

std::unique_ptr<FolderLock> write_folder(const fs::path& folder, Json report,
                                         const std::function<void(const fs::path&)>& fill,
                                         const std::string& report_file,
                                         const std::function<void(const fs::path&)>& admit) {
  const fs::path target = resolved(folder);
  fs::create_directories(target.parent_path());
  const ScratchFolder scratch(staging_place(target));
  const fs::path fresh = scratch.path() / "new";
  fs::create_directory(fresh);
  fill(fresh);

  const std::set<std::string> files = list_files(fresh);
  for (const std::string& path : files) {
    report["files"][path] = hash_of_file(fresh / path);
  }
  write_file(fresh / report_file, dump(report, 2) + "\n");

  auto lock = std::make_unique<FolderLock>(target);
  admit(folder);
  const Manifest old = read_manifest(target, report_file);
  back_up_edits(target, old, files, fresh);
  auto fresh_lock = std::make_unique<FolderLock>(fresh);
  if (exchange(target, old, fresh)) {
    return fresh_lock;
  }
  merge(target, old, fresh, report_file);
  return lock;
}

void update_report(const fs::path& folder, const Json& changes) {
  Json report = read_report(folder);
  report.update(changes);
  replace_file(folder / kReportFile, [&](const fs::path& partial) { write_file(partial, dump(report, 2) + "\n"); });
}

}  // namespace plugsmith::project

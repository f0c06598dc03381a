#include "project/libraries.h"

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "project/build_library.h"
#include "project/folder.h"

namespace plugsmith::project {
namespace {

/// In a library that the folder's CMakeLists.txt built, the SHA-256 of each source follows this text.
constexpr std::string_view kSourcesMark = "plugsmith sources:";

/// Whether a compiler may read the file. Backups and notes are neither compiled nor named by any source.
bool is_compiled(const std::string& path, const Files& sources) {
  const std::string name = fs::path(path).filename();
  return is_unit(path) || name == "exports.map" ||
         std::ranges::any_of(sources, [&](const auto& file) { return file.second.find(name) != std::string::npos; });
}

/// The sources that have been edited, added or removed since `hashes` were taken.
std::vector<std::string> changed_sources(const Files& sources, const Json& hashes) {
  std::vector<std::string> changed;
  for (const auto& [path, contents] : sources) {
    if ((!hashes.contains(path) || hashes[path] != hash_of(contents)) && is_compiled(path, sources)) {
      changed.push_back(path);
    }
  }
  for (const auto& [path, hash] : hashes.items()) {
    if (path.starts_with("src/") && !sources.contains(path) && is_compiled(path, sources)) {
      changed.push_back(path);
    }
  }
  return changed;
}

bool lists_every_source(const std::string& library, const fs::path& folder, const Files& sources) {
  std::vector<std::string> command = {find_program("sha256sum").value_or("sha256sum")};
  for (const auto& [path, contents] : sources) {
    if (is_compiled(path, sources)) {
      command.push_back(path);
    }
  }
  const size_t start = library.find(kSourcesMark);
  const std::string list = library.substr(start, library.find('\0', start) - start);
  return std::ranges::all_of(split(trimmed(run_program(command, folder).output), '\n'), [&](const std::string& line) {
    return list.find(line.substr(0, line.find(' '))) != std::string::npos;
  });
}

}  // namespace

bool is_own_library(const fs::path& folder, Json report, const std::string& name) {
  return report["files"][name] == hash_of_file(folder / name);
}

bool is_stale(const fs::path& folder, Json report, const std::string& name) {
  if (!fs::exists(folder / name) || !has_sources(folder)) {
    return false;
  }
  const Files sources = read_sources(folder);
  if (is_own_library(folder, report, name)) {
    const Json renewed = report["compiled_from"][name];
    const bool has_users_code = !renewed.is_null() || fs::exists(folder / kUserFolder);
    return !changed_sources(sources, renewed.is_null() ? report["files"] : renewed).empty() ||
           (has_users_code && has_changed_headers(folder / name));
  }
  if (const std::string library = read_file(folder / name); library.find(kSourcesMark) != std::string::npos) {
    return !lists_every_source(library, folder, sources);
  }
  // The library does not say what it was built from, so the files' times decide, as they do for make.
  return std::ranges::any_of(changed_sources(sources, report["files"]), [&](const std::string& path) {
    return !sources.contains(path) || fs::last_write_time(folder / path) > fs::last_write_time(folder / name);
  });
}

void renew_library(const fs::path& folder, Json& report, const std::string& name, const fs::path& library,
                   const Files& sources) {
  if (!is_own_library(folder, report, name)) {
    set_aside(folder / name);
  }
  replace_file(folder / name, [&](const fs::path& partial) { fs::copy_file(library, partial); });
  report["files"][name] = hash_of_file(library);
  // The sources' hashes under "files" stay, so that the next build still finds the edits and keeps them.
  Json& hashes = report["compiled_from"][name] = Json::object();
  for (const auto& [path, contents] : sources) {
    hashes[path] = hash_of(contents);
  }
  for (Json& plugin : report["plugins"]) {
    plugin["check"].update({{"status", "skipped"},
                            {"oracle", nullptr},
                            {"max_abs_error", nullptr},
                            {"notes", Json::array({"the library was compiled again after the build's check"})}});
  }
  if (report.contains("passed")) {
    report["passed"] = false;
  }
  replace_file(folder / kReportFile, [&](const fs::path& partial) { write_file(partial, dump(report, 2) + "\n"); });
  note(fmt::format("{} was compiled again, since its sources have changed", (folder / name).string()));
}

void set_aside(const fs::path& library) {
  const fs::path backup = library.string() + backup_suffix(library);
  fs::rename(library, backup);
  note(fmt::format("warning: {} was built from other sources than the present ones, and is now {}", library.string(),
                   backup.string()));
}

}  // namespace plugsmith::project

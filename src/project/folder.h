// The output folder: where things are in it, and how it is replaced without losing anything of the user's.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/json.h"
#include "project/sources.h"

namespace plugsmith::project {

constexpr int kFolderFormat = 1;
constexpr const char* kModelFile = "model.onnx";
constexpr const char* kOriginalsFile = "originals.onnx";
constexpr const char* kOriginalGraphFile = "original-graph.onnx";
constexpr const char* kReportFile = "report.json";
constexpr const char* kGpuLibrary = "libplugins.so";
constexpr const char* kEmulatorLibrary = "cpu/libplugins.so";
constexpr const char* kTpatFolder = "trt_plugin";

/// A report.json, or a file of its kind. Null if there is none of ours.
Json find_record(const fs::path& path);

/// The report of a folder that `build` wrote. Any other folder is an Error.
Json read_report(const fs::path& folder);

/// A record, and the files that it says plugsmith wrote. Nothing if the folder has no such record.
std::vector<fs::path> recorded_files(const fs::path& folder, const std::string& report_file);

/// The files that a build into the folder may replace or remove: those of the last build, and those that any may have.
std::vector<fs::path> generated_files(const fs::path& folder);

/// Whether the folder has src/. One that is only deployed may lack it.
bool has_sources(const fs::path& folder);

/// What is under src/, with the user's edits.
Files read_sources(const fs::path& folder);

/// An Error unless it is a folder, or could become one.
void check_is_folder(const fs::path& folder);

/// Refuses a folder in which `build` would have to overwrite the user's files.
void check_destination(const fs::path& folder);

/// Calls `fill` on an empty folder, adds the report, and puts the result in the place of `folder`. Files that plugsmith
/// did not write stay; those that it wrote and the user changed are kept as NAME.bak. `admit` may refuse the folder as
/// it is at that moment. No other command writes the folder for as long as the result lives.
std::unique_ptr<FolderLock> write_folder(const fs::path& folder, Json report,
                                         const std::function<void(const fs::path&)>& fill,
                                         const std::string& report_file = kReportFile,
                                         const std::function<void(const fs::path&)>& admit = check_destination);

/// Changes some keys of the report. The caller holds the folder's lock.
void update_report(const fs::path& folder, const Json& changes);

}  // namespace plugsmith::project

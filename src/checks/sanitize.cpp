#include "checks/sanitize.h"

#include "base/process.h"
#include "base/text.h"
#include "project/toolchain.h"

namespace plugsmith::checks {
namespace {

using Command = std::vector<std::string>;

struct Tool {
  std::string name;
  Command prefix;
  std::string kind;  ///< Of a report that does not say more
};

std::vector<Tool> gpu_tools() {
  const auto program = project::find_cuda_tool("compute-sanitizer");
  if (!program) {
    throw Error("--sanitize: compute-sanitizer is not on PATH or in $CUDA_HOME; install the CUDA toolkit");
  }
  std::vector<Tool> tools;
  for (const auto& [name, kind] : {std::pair("memcheck", "overrun"),
                                   {"initcheck", "uninitialised"},
                                   {"racecheck", "mismatch"},
                                   {"synccheck", "hang"}}) {
    tools.push_back({name,
                     {*program, "--tool", name, "--error-exitcode=1", "--print-limit=1", "--show-backtrace=device",
                      "--report-api-errors=no"},
                     kind});
  }
  return tools;
}

std::vector<Tool> host_tools() {
  const std::string runtime = address_sanitizer_runtime();
  const auto env = find_program("env");
  if (runtime.empty() || !env) {
    throw Error("--sanitize: the C++ compiler has no libasan.so; install it, or set $CXX to a g++ that has it");
  }
  return {{"AddressSanitizer",
           {*env, "LD_PRELOAD=" + runtime, "ASAN_OPTIONS=detect_leaks=0", "UBSAN_OPTIONS=print_stacktrace=1"},
           "overrun"}};
}

/// The first report's heading and its first places; empty if the output has none.
std::string digest(const std::string& output) {
  constexpr size_t kMostLines = 4;
  std::vector<std::string> lines;
  for (std::string line : split(output, '\n')) {
    const auto has = [&](const char* words) { return line.find(words) != std::string::npos; };
    const bool begins =
        has("ERROR: AddressSanitizer") || has("runtime error:") ||
        (line.starts_with("========= ") && !has("COMPUTE-SANITIZER") && !has("SUMMARY") && !has("Target application"));
    line.erase(0, line.find_first_not_of("= "));
    if ((begins || !lines.empty()) && !line.empty() && lines.size() < kMostLines) {
      lines.push_back(escape(line.substr(0, 300)));
    }
  }
  return fmt::format("{}", fmt::join(lines, " | "));
}

std::string kind_of(const Tool& tool, const std::string& report) {
  const auto has = [&](const char* words) { return report.find(words) != std::string::npos; };
  if (has("isaligned")) {
    return "misaligned";
  }
  return has("SEGV") || (has("runtime error:") && !has("out of bounds")) ? "crash" : tool.kind;
}

}  // namespace

std::string address_sanitizer_runtime() {
  const auto compiler = find_program(environment("CXX", "c++"));
  const std::string path =
      compiler ? split(run_program({*compiler, "-print-file-name=libasan.so"}).output, '\n').at(0) : "";
  return path.starts_with('/') ? path : "";
}

void sanitize(Result& result, const fs::path& library) {
  const std::vector<Tool> tools = result.device == "gpu" ? gpu_tools() : host_tools();
  std::set<std::string> reported;
  for (const Finding& finding : result.findings) {
    reported.insert(finding.kind == "hang" ? finding.plugin : "");  // It would only hang again.
  }
  for (const SavedCase& saved : result.saved) {
    for (auto tool = tools.begin(); tool != tools.end() && !reported.contains(saved.plugin); ++tool) {
      note(fmt::format("{}: {}", tool->name, saved.description));
      Command command = tool->prefix;
      command.insert(command.end(), {this_program(), "replay", "--bare", saved.folder});
      command.insert(command.end(), library.empty() ? 0 : 1, "--plugins=" + library.string());
      const Outcome outcome = run_program(command);
      const std::string report = outcome.failure ? digest(outcome.output) : "";
      PluginCheck& plugin = result.plugins[saved.plugin];
      if (!report.empty()) {
        const fs::path log = fs::path(saved.folder) / (tool->name + ".txt");
        write_file(log, outcome.output);
        result
            .add(saved.plugin, kind_of(*tool, report),
                 fmt::format("{}: {} reports: {}", saved.description, tool->name, report),
                 "see the whole report in " + log.string())
            .saved = saved.folder;
        reported.insert(saved.plugin);
      } else if (outcome.failure) {
        plugin.notes.insert(fmt::format("{} did not get to the end ({})", tool->name, *outcome.failure));
      } else {
        plugin.probes.insert(tool->name);
      }
    }
  }
}

}  // namespace plugsmith::checks

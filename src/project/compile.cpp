#include "project/compile.h"

#include <sched.h>

#include <atomic>
#include <chrono>
#include <future>
#include <set>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "project/cache.h"

namespace plugsmith::project {
namespace {

struct Job {
  std::string description;
  Command command;
  std::string key;
};

/// Adds a source and, in turn, the project's headers that it includes, by path from src/ or from its own folder.
void add_with_includes(const Files& sources, const std::string& path, std::set<std::string>& found) {
  const auto file = sources.find(path);
  if (file == sources.end() || !found.insert(path).second) {
    return;
  }
  for (const std::string& name : included_names(file->second)) {
    add_with_includes(sources, "src/" + name, found);
    add_with_includes(sources, (fs::path(path).parent_path() / name).lexically_normal(), found);
  }
}

/// The compiler's path is left out: its identity stands for it.
std::string key_of(const Toolchain& toolchain, const Command& command, const std::string& inputs) {
  return hash_of(
      fmt::format("{}\n{}\n{}", toolchain.identity, fmt::join(command.begin() + 1, command.end(), " "), inputs));
}

/// The paths are compiled as one unit.
Job compile_job(const Files& sources, const std::vector<std::string>& paths, const Toolchain& toolchain) {
  Command command = paths[0].ends_with(".cpp") ? toolchain.compile_host : toolchain.compile_kernel;
  if (std::ranges::count(included_names(sources.at(paths[0])), "plugsmith/device/warpgroup.h") > 0) {
    command.insert(command.end(), toolchain.for_warpgroups.begin(), toolchain.for_warpgroups.end());
  }
  std::set<std::string> files;
  for (const std::string& path : paths) {
    command.insert(command.end(), &path == &paths.back() ? 0 : 1, "-include");
    command.push_back(path);
    add_with_includes(sources, path, files);
  }
  std::string inputs;
  for (const std::string& file : files) {
    inputs += file + hash_of(sources.at(file));
  }
  return {fmt::format("{}{} ({})", paths[0], paths.size() > 1 ? fmt::format(" and {} more", paths.size() - 1) : "",
                      toolchain.label),
          command, key_of(toolchain, command, inputs) + ".o"};
}

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

/// Most of a small plugin's time goes on the headers, so where there are many, several share a unit.
std::vector<std::vector<std::string>> units_of(const Files& sources, const Toolchain& toolchain) {
  constexpr size_t kMostInUnit = 16;
  const auto is_generated = [](const auto& file) { return file.first.starts_with(kGeneratedFolder); };
  const size_t share =
      std::clamp<size_t>(std::ranges::count_if(sources, is_generated) / (2 * usable_cores()), 1, kMostInUnit);
  std::vector<std::vector<std::string>> units;
  for (const auto& file : sources) {
    if (is_unit(file.first) || file.first == toolchain.shared_part) {
      const bool joins = is_generated(file) && !units.empty() && units.back()[0].starts_with(kGeneratedFolder) &&
                         units.back().size() < share;
      (joins ? units.back() : units.emplace_back()).push_back(file.first);
    }
  }
  return units;
}

class Runner {
 public:
  Runner(const Files& sources, const Cache& cache, size_t total)
      : cache_(cache), folder_(cache.folder()), total_(total) {
    for (const auto& [path, contents] : sources) {
      write_file(folder_.path() / path, contents);
    }
  }

  void run_all(const std::vector<Job>& jobs) {
    std::atomic<size_t> next = 0;
    const auto work = [&] {
      for (size_t index = next++; index < jobs.size(); index = next++) {
        try {
          run(jobs[index]);
        } catch (...) {
          next = jobs.size();
          throw;
        }
      }
    };
    std::vector<std::future<void>> workers(std::min<size_t>(usable_cores(), jobs.size()));
    std::generate(workers.begin(), workers.end(), [&] { return std::async(std::launch::async, work); });
    for (auto& worker : workers) {
      worker.get();
    }
  }

 private:
  void run(const Job& job) {
    const auto start = std::chrono::steady_clock::now();
    Command command = job.command;
    command.insert(command.end(), {"-o", job.key});
    const Outcome outcome = run_program(command, folder_.path());
    if (outcome.failure) {
      throw Error("{} failed on {} ({}):\n{}", command[0], job.description, *outcome.failure, outcome.output);
    }
    cache_.add(job.key, folder_.path() / job.key);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    note(fmt::format("[{}/{}] {}, {:.1f} s", ++done_, total_, job.description, elapsed.count()));
  }

  const Cache& cache_;
  ScratchFolder folder_;
  size_t total_;
  std::atomic<size_t> done_ = 0;
};

}  // namespace

std::vector<std::string> included_names(const std::string& source) {
  std::vector<std::string> names;
  for (const std::string& line : split(source, '\n')) {
    const size_t open = line.find_first_of("\"<");
    if (line.find("include") < open && line.find('#') < open && open != std::string::npos) {
      names.push_back(line.substr(open + 1, line.find_first_of("\">", open + 1) - open - 1));
    }
  }
  return names;
}

std::vector<fs::path> compile(const Files& sources, const std::vector<Toolchain>& toolchains) {
  const Cache cache;
  std::vector<fs::path> libraries;
  std::vector<Job> compiles;
  std::vector<Job> links;
  for (const Toolchain& toolchain : toolchains) {
    std::vector<Job> objects;
    Job link{"libplugins.so (" + toolchain.label + ")", toolchain.link, ""};
    std::string inputs = sources.at("src/plugsmith/tensorrt/exports.map");
    for (const std::vector<std::string>& unit : units_of(sources, toolchain)) {
      const Job& object = objects.emplace_back(compile_job(sources, unit, toolchain));
      link.command.push_back("../" + object.key);
      inputs += object.key;
    }
    link.key = key_of(toolchain, toolchain.link, inputs) + ".so";
    libraries.push_back(cache.path_of(link.key));
    if (!cache.has(link.key)) {
      std::copy_if(objects.begin(), objects.end(), std::back_inserter(compiles),
                   [&](const Job& job) { return !cache.has(job.key); });
      links.push_back(link);
    }
  }
  if (!links.empty()) {
    note(fmt::format("building in {}; results are cached in {}", count_of(compiles.size() + links.size(), "step"),
                     cache.folder().string()));
    Runner runner(sources, cache, compiles.size() + links.size());
    runner.run_all(compiles);
    runner.run_all(links);
  }
  return libraries;
}

}  // namespace plugsmith::project

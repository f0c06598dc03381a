#include "project/build_library.h"

#include <sched.h>

#include <atomic>
#include <chrono>
#include <future>

#include "base/error.h"
#include "base/json.h"
#include "base/process.h"
#include "base/text.h"
#include "project/cache.h"
#include "project/headers.h"

namespace plugsmith::project {
namespace {

/// One call of a compiler or a linker.
struct Job {
  std::string description;
  Command command;
  const Toolchain* toolchain;
  Paths sources = {};       ///< The files of a unit. A link has none.
  std::string stem = {};    ///< A hash of a unit's command and sources, under which the cache lists its dependencies
  Paths dependencies = {};  ///< Those that a unit had when it was last compiled
  std::string key = {};     ///< The result's name in the cache. Empty for a unit that has never been compiled
};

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
  std::string inputs;
  for (const std::string& path : paths) {
    if (&path != &paths.back()) {
      command.emplace_back("-include");
    }
    command.push_back(path);
    inputs += hash_of(sources.at(path));
  }
  const std::string more = paths.size() > 1 ? fmt::format(" and {} more", paths.size() - 1) : "";
  return {fmt::format("{}{} ({})", paths[0], more, toolchain.label),
          command,
          &toolchain,
          {paths.begin(), paths.end()},
          key_of(toolchain, command, inputs)};
}

std::string object_key(const Job& unit, Headers& headers) {
  return hash_of(unit.stem + headers.digest(unit.dependencies)) + ".o";
}

/// Gives a unit the key that its object has in the cache, if none of its dependencies has changed.
void look_up(Job& unit, const Cache& cache, Headers& headers) {
  if (const std::string list = unit.stem + ".d"; cache.has(list)) {
    const std::vector<std::string> paths = split(read_file(cache.path_of(list)), '\n');
    unit.dependencies = {paths.begin(), paths.end()};
    unit.key = object_key(unit, headers);
  }
}

Job link_job(const Files& sources, const std::vector<Job>& units, const Toolchain& toolchain) {
  Job link{"libplugins.so (" + toolchain.label + ")", toolchain.link, &toolchain};
  std::string inputs = sources.at("src/plugsmith/tensorrt/exports.map");
  for (const Job& unit : units) {
    link.command.push_back("../" + unit.key);
    inputs += unit.key;
  }
  link.key = key_of(toolchain, toolchain.link, inputs) + ".so";
  return link;
}

/// The cache's entry with the states of the outside headers that went into a library.
std::string headers_key(const fs::path& library) { return hash_of_file(library) + ".headers"; }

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
      : sources_(sources), cache_(cache), folder_(cache.folder()), total_(total) {
    for (const auto& [path, contents] : sources) {
      write_file(folder_.path() / path, contents);
    }
    started_ = fs::last_write_time(folder_.path());
  }

  void add_text(const std::string& key, const std::string& text) const {
    write_file(folder_.path() / key, text);
    cache_.add(key, folder_.path() / key);
  }

  void run_all(const std::vector<Job*>& jobs) {
    std::atomic<size_t> next = 0;
    const auto work = [&] {
      for (size_t index = next++; index < jobs.size(); index = next++) {
        try {
          run(*jobs[index]);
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
  /// Gives a unit that has just been compiled its dependencies and its key.
  void record(Job& unit, const fs::path& depfile) const {
    Paths read = unit.sources;
    if (fs::exists(depfile)) {
      read.merge(parse_depfile(read_file(depfile)));
    }
    Headers headers(sources_, folder_.path());
    unit.dependencies = headers.with_alternatives(read, unit.toolchain->search_path);
    unit.key = object_key(unit, headers);
    for (const std::string& path : read) {
      std::error_code absent;
      const auto time = fs::last_write_time(path, absent);
      if (path.starts_with('/') && time > started_ && time <= fs::file_time_type::clock::now()) {
        // The header was edited while the compiler ran, so the object gets a key that no later build looks for.
        unit.key = hash_of(unit.key + folder_.path().string()) + ".o";
      }
    }
    add_text(unit.stem + ".d", fmt::format("{}", fmt::join(unit.dependencies, "\n")));
  }

  void run(Job& job) {
    const auto start = std::chrono::steady_clock::now();
    Command command = job.command;
    const bool is_link = job.sources.empty();
    const std::string output = is_link ? job.key : job.stem + ".o";
    if (!is_link) {
      command.insert(command.end(), {"-MD", "-MF", job.stem + ".make"});
    }
    command.insert(command.end(), {"-o", output});
    const Outcome outcome = run_program(command, folder_.path());
    if (outcome.failure) {
      throw Error("{} failed on {} ({}):\n{}", command[0], job.description, *outcome.failure, outcome.output);
    }
    if (!is_link) {
      record(job, folder_.path() / (job.stem + ".make"));
    }
    cache_.add(job.key, folder_.path() / output);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    note(fmt::format("[{}/{}] {}, {:.1f} s", ++done_, total_, job.description, elapsed.count()));
  }

  const Files& sources_;
  const Cache& cache_;
  ScratchFolder folder_;
  fs::file_time_type started_;
  size_t total_;
  std::atomic<size_t> done_ = 0;
};

/// A line for each dependency that is not the project's: its state, a space, and its path.
std::string outside_headers(const std::vector<Job>& units, Headers& headers) {
  Paths paths;
  for (const Job& unit : units) {
    paths.insert(unit.dependencies.begin(), unit.dependencies.end());
  }
  std::string text;
  for (const std::string& path : paths) {
    if (path.starts_with('/')) {
      text += fmt::format("{} {}\n", headers.state_of(path), path);
    }
  }
  return text;
}

}  // namespace

std::vector<fs::path> compile(const Files& sources, const std::vector<Toolchain>& toolchains) {
  const Cache cache;
  Headers headers(sources, cache.path_of("scratch"));
  std::vector<std::vector<Job>> units(toolchains.size());
  std::vector<fs::path> libraries;
  std::vector<Job*> compiles;
  std::vector<size_t> missing;
  for (size_t index = 0; index < toolchains.size(); ++index) {
    for (const std::vector<std::string>& paths : units_of(sources, toolchains[index])) {
      look_up(units[index].emplace_back(compile_job(sources, paths, toolchains[index])), cache, headers);
    }
    const std::string key = link_job(sources, units[index], toolchains[index]).key;
    libraries.push_back(cache.path_of(key));
    if (cache.has(key)) {
      continue;
    }
    missing.push_back(index);
    for (Job& unit : units[index]) {
      if (unit.key.empty() || !cache.has(unit.key)) {
        compiles.push_back(&unit);
      }
    }
  }
  if (missing.empty()) {
    return libraries;
  }
  const size_t steps = compiles.size() + missing.size();
  note(fmt::format("building in {}; results are cached in {}", count_of(steps, "step"), cache.folder().string()));
  Runner runner(sources, cache, steps);
  runner.run_all(compiles);
  for (const size_t index : missing) {
    Job link = link_job(sources, units[index], toolchains[index]);
    runner.run_all({&link});
    libraries[index] = cache.path_of(link.key);
    runner.add_text(headers_key(libraries[index]), outside_headers(units[index], headers));
  }
  return libraries;
}

bool has_changed_headers(const fs::path& library) {
  const Cache cache;
  const std::string key = headers_key(library);
  if (!cache.has(key)) {
    return false;
  }
  const Files none;
  Headers headers(none, {});
  return std::ranges::any_of(split(read_file(cache.path_of(key)), '\n'), [&](const std::string& line) {
    const size_t space = line.find(' ');
    const std::string now = space == std::string::npos ? "" : headers.state_of(line.substr(space + 1));
    return !now.empty() && now != line.substr(0, space);
  });
}

}  // namespace plugsmith::project

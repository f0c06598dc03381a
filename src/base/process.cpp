#include "base/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "base/text.h"

namespace plugsmith {

std::string environment(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

std::optional<fs::path> find_program(const std::string& name) {
  const bool is_path = name.find('/') != std::string::npos;
  for (const std::string& folder : split(is_path ? "" : environment("PATH", "/usr/bin:/bin"), ':')) {
    const fs::path path = fs::path(folder) / name;
    if (access(path.c_str(), X_OK) == 0 && !fs::is_directory(path)) {
      return fs::absolute(path);
    }
  }
  return std::nullopt;
}

pid_t spawn(const std::vector<std::string>& command, const std::vector<std::pair<int, int>>& descriptors,
            const fs::path& folder, const std::vector<std::string>& variables) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) {
    words.push_back(const_cast<char*>(word.c_str()));
  }
  words.push_back(nullptr);

  std::vector<char*> settings;
  for (char** ours = environ; *ours != nullptr; ++ours) {
    const std::string_view name(*ours, std::strcspn(*ours, "=") + 1);
    if (std::ranges::none_of(variables, [&](const std::string& own) { return own.starts_with(name); })) {
      settings.push_back(*ours);
    }
  }
  for (const std::string& variable : variables) {
    settings.push_back(const_cast<char*>(variable.c_str()));
  }
  settings.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const auto& [ours, theirs] : descriptors) {
    posix_spawn_file_actions_adddup2(&actions, ours, theirs);
  }
  if (!folder.empty()) {
    posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  }
  pid_t child = 0;
  const int error = posix_spawn(&child, words[0], &actions, nullptr, words.data(), settings.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw Error("cannot start {}: {}", command[0], std::strerror(error));
  }
  return child;
}

std::optional<std::string> wait_for(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) {
      return fmt::format("its exit status is lost: {}", std::strerror(errno));
    }
  }
  if (WIFSIGNALED(status)) {
    return strsignal(WTERMSIG(status));
  }
  return WEXITSTATUS(status) == 0 ? std::nullopt : std::optional(fmt::format("exit status {}", WEXITSTATUS(status)));
}

Outcome run_program(const std::vector<std::string>& command, const fs::path& folder,
                    const std::vector<std::string>& variables) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw Error("cannot start {}: {}", command[0], std::strerror(errno));
  }
  const pid_t child = spawn(command, {{ends[1], STDOUT_FILENO}, {ends[1], STDERR_FILENO}}, folder, variables);
  close(ends[1]);
  Outcome outcome;
  std::array<char, 4096> chunk{};
  for (ssize_t count = 0; (count = read(ends[0], chunk.data(), chunk.size())) > 0;) {
    outcome.output.append(chunk.data(), count);
  }
  close(ends[0]);
  outcome.failure = wait_for(child);
  return outcome;
}

}  // namespace plugsmith

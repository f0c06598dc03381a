// What a compilation depends on besides its command: the files that it read, and the places where it found none.
#pragma once

#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "project/sources.h"

namespace plugsmith::project {

/// Paths as a compiler sees them. Those that start with src/ are the project's own.
using Paths = std::set<std::string>;

/// What the #include and __has_include lines of a source name.
std::vector<std::string> included_names(const std::string& source);

/// The prerequisites of the rule that a compiler writes with -MD.
Paths parse_depfile(const std::string& text);

/// The project's sources and the machine's files, each hashed at most once.
class Headers {
 public:
  /// `folder` is where the compiler runs.
  Headers(const Files& sources, fs::path folder) : sources_(sources), folder_(std::move(folder)) {}

  /// A file's hash, "folder", or nothing for a path that does not exist.
  const std::string& state_of(const std::string& path);

  /// A hash that changes when any of the paths does.
  std::string digest(const Paths& paths);

  /// The files that were read, and every path at which a new header would be found in the place of one of them.
  Paths with_alternatives(const Paths& read, const std::vector<std::string>& search_path);

 private:
  void add_candidate(const fs::path& folder, const std::string& name, Paths& paths);

  const Files& sources_;
  fs::path folder_;
  std::unordered_map<std::string, std::string> states_;
};

}  // namespace plugsmith::project

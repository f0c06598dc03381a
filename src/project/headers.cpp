#include "project/headers.h"

#include <unistd.h>

#include "base/text.h"

namespace plugsmith::project {

std::vector<std::string> included_names(const std::string& source) {
  std::vector<std::string> names;
  for (const std::string& line : split(source, '\n')) {
    if (line.find('#') == std::string::npos) {
      continue;
    }
    for (size_t at = line.find("include"); at != std::string::npos; at = line.find("include", at + 1)) {
      if (const size_t open = line.find_first_of("\"<", at); open != std::string::npos) {
        at = std::min(line.find_first_of("\">", open + 1), line.size());
        names.push_back(line.substr(open + 1, at - open - 1));
      }
    }
  }
  return names;
}

Paths parse_depfile(const std::string& text) {
  Paths paths;
  std::string word;
  const std::string list = replace_all(text.substr(text.find(':') + 1), "\\\n", " ") + "\n";
  for (size_t at = 0; at < list.size(); ++at) {
    const std::string_view pair = std::string_view(list).substr(at, 2);
    if (pair == "\\ " || pair == "\\#" || pair == "$$") {
      word += list[++at];
    } else if (std::isspace(static_cast<unsigned char>(list[at])) == 0) {
      word += list[at];
    } else if (!word.empty()) {
      paths.insert(std::exchange(word, ""));
    }
  }
  return paths;
}

const std::string& Headers::state_of(const std::string& path) {
  const auto [entry, is_new] = states_.try_emplace(path);
  std::string& state = entry->second;
  if (!is_new) {
    return state;
  }
  const std::string place = path.starts_with('/') ? path : fs::path(path).lexically_normal().string();
  if (place.starts_with("src/")) {
    const auto inside = sources_.lower_bound(place + "/");
    if (sources_.contains(place)) {
      state = hash_of(sources_.at(place));
    } else if (inside != sources_.end() && inside->first.starts_with(place + "/")) {
      state = "folder";
    }
    return state;
  }
  const std::string file = place.starts_with('/') ? place : (folder_ / place).lexically_normal().string();
  if (access(file.c_str(), R_OK) == 0) {
    state = fs::is_regular_file(file) ? hash_of_file(file) : "folder";
  }
  return state;
}

std::string Headers::digest(const Paths& paths) {
  std::string text;
  for (const std::string& path : paths) {
    text.append(path).append(state_of(path)).append("\n");
  }
  return hash_of(text);
}

/// A folder that is missing stands for all the headers that could be in it.
void Headers::add_candidate(const fs::path& folder, const std::string& name, Paths& paths) {
  const std::string first = folder.string() + "/" + name.substr(0, name.find('/'));
  const bool is_missing = !name.starts_with('.') && !name.starts_with('/') && state_of(first).empty();
  paths.insert(is_missing ? first : (folder / name).string());
}

Paths Headers::with_alternatives(const Paths& read, const std::vector<std::string>& search_path) {
  Paths paths = read;
  std::set<std::string> names;
  for (const std::string& path : read) {
    const auto own = sources_.find(fs::path(path).lexically_normal());
    std::vector<std::string> included;
    if (own != sources_.end()) {
      included = included_names(own->second);
    } else if (fs::is_regular_file(folder_ / path)) {
      included = included_names(read_file(folder_ / path));
    }
    for (const std::string& name : included) {
      add_candidate(fs::path(path).parent_path(), name, paths);
      names.insert(name);
    }
    for (const std::string& folder : search_path) {  // A macro may have named it.
      if (const std::string prefix = fs::path(folder) / ""; path.starts_with(prefix)) {
        names.insert(path.substr(prefix.size()));
      }
    }
  }
  for (const std::string& folder : search_path) {
    for (const std::string& name : names) {
      add_candidate(folder, name, paths);
    }
  }
  return paths;
}

}  // namespace plugsmith::project

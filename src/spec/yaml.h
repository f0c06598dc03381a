// YAML as a plain tree in which every value knows its place. Scalars stay text, so that 0x4 is never hexadecimal.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"

namespace plugsmith::spec {

constexpr size_t kMostSpecBytes = 1 << 20;
constexpr size_t kMostYamlNodes = 10'000;

struct Yaml {
  enum class Kind { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  std::string place;  ///< "FILE:LINE:COLUMN"
  std::string text = {};
  std::vector<Yaml> items = {};
  std::vector<Yaml> keys = {};  ///< A map's keys, one for each item

  template <class... Arguments>
  Error error(fmt::format_string<Arguments...> format, Arguments&&... arguments) const {
    return Error("{}: {}", place, fmt::format(format, std::forward<Arguments>(arguments)...));
  }

  /// The value in words, for "but found ...".
  std::string found() const;

  // Each is an Error if the value is something else. `what` is what was expected.
  const std::string& scalar(std::string_view what) const;
  const Yaml& map(std::string_view what) const;  ///< Nothing counts as an empty map.
  bool flag() const;

  /// A lone scalar counts as a list of one.
  std::vector<Yaml> list(std::string_view what) const;

  /// A key's value, or null if the key is absent or has none.
  const Yaml* find(std::string_view key) const;
  const Yaml& require(std::string_view key, std::string_view example) const;
  void allow_keys(const std::vector<std::string>& allowed) const;
};

/// The documents of a file, with aliases and merges resolved.
std::vector<Yaml> parse_yaml(std::string text, const std::string& file);

/// `did you mean "x"?`, or else all the choices.
std::string suggestion(const std::string& word, const std::vector<std::string>& choices);

/// The text as a scalar, quoted if YAML would not read it back as the same text.
std::string yaml_word(const std::string& text);

}  // namespace plugsmith::spec

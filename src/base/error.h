// The two ways in which a command stops early. Messages give the place, what was expected, what was found, and a
// remedy.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace plugsmith {

/// Bad usage or input, or something missing from this machine: exit status 2.
class Error : public std::runtime_error {
 public:
  template <class... Arguments>
  explicit Error(fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...)) {}
};

/// A plugin misbehaved: exit status 1. `kind` is one word that says how, as in the JSON of `check`.
class Fault : public std::runtime_error {
 public:
  template <class... Arguments>
  Fault(std::string kind, fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...)), kind_(std::move(kind)) {}

  const std::string& kind() const { return kind_; }

 private:
  std::string kind_;
};

}  // namespace plugsmith

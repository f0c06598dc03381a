// How the user wants the checks made.
#pragma once

#include <optional>
#include <string>

#include "checks/compare.h"

namespace plugsmith::checks {

struct Settings {
  Tolerance tolerance;
  std::optional<double> timeout;  ///< Seconds for one call into a plugin
  bool trace = false;
  bool timings = false;
  std::string save;      ///< Every case is kept in this folder.
  std::string failures;  ///< Without that, those that fail are kept in this one.
  std::string sources;   ///< The output folder that the library comes from, if any
};

}  // namespace plugsmith::checks

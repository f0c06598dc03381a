// All the checks of one case, in an order in which the first to fail names the cause.
#pragma once

#include "checks/judge.h"
#include "checks/settings.h"

namespace plugsmith::checks {

constexpr const char* kNotCompared = "it ran, but its values were not compared: give --expect or --reference";

struct Depth {
  bool is_thorough = true;  ///< Else it is only run as an engine would, and compared.
  bool may_run_unattached = true;
};

/// The finding that ends it is a Fault. Others go to the log.
void examine(const host::Plugins& plugins, const host::Case& test, const Settings& settings, Depth depth, Judge& judge,
             Log& log);

/// Where and on what: node "warp" (GridSample) on generated values float32[1,2].
std::string describe(const host::Case& test);

}  // namespace plugsmith::checks

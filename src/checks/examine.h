// All the checks of one case, in an order in which the first to fail names the cause.
#pragma once

#include "checks/judge.h"

namespace plugsmith::checks {

struct Depth {
  bool is_thorough = true;  ///< Else it is only run as an engine would, and compared.
  bool may_run_unattached = true;
};

/// The finding that ends it is a Fault. Others go to the log.
void examine(const runtime::Plugins& plugins, const Case& test, const Settings& settings, Depth depth, Judge& judge,
             Log& log);

/// One row of `bench`, in this process.
Json time_case(const runtime::Plugins& plugins, const Case& test);

}  // namespace plugsmith::checks

// Checks each plugin node of a model in a child process, which is started again if a plugin kills it.
#pragma once

#include "checks/result.h"
#include "checks/settings.h"
#include "host/cases.h"

namespace plugsmith::checks {

Result check(const host::Subject& subject, const Settings& settings);

}  // namespace plugsmith::checks

// Results for programs. Keys may be added, but those that exist keep their meaning.
#pragma once

#include "base/json.h"
#include "checks/result.h"
#include "plan/apply.h"

namespace plugsmith::report {

Json scan_json(const plan::Plan& plan);

/// report.json, less the keys about the folder. `passed` is whether the command's exit status is 0.
Json build_json(const plan::Plan& plan, const std::vector<plan::Plugin>& plugins, const checks::Result& check,
                bool passed);

Json check_json(const checks::Result& check, bool passed);

}  // namespace plugsmith::report

// Results for programs. Keys may be added, but those that exist keep their meaning.
#pragma once

#include "base/json.h"
#include "checks/result.h"
#include "plan/rewire.h"

namespace plugsmith::report {

Json scan_json(const plan::Survey& survey, const target::Target& target);

/// report.json, less the keys about the folder. `passed` is whether the command's exit status is 0.
Json build_json(const plan::Plan& plan, const plan::Rewiring& rewiring, const target::Target& target,
                const checks::Result& check, bool passed);

Json check_json(const checks::Result& check, bool passed);

}  // namespace plugsmith::report

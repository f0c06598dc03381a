// Results for programs. Keys may be added, but those that exist keep their meaning.
#pragma once

#include "base/json.h"
#include "host/check.h"
#include "plan/rewire.h"

namespace plugsmith::report {

Json scan_json(const plan::Survey& survey, const target::Target& target);

/// report.json, less the keys about the folder.
Json build_json(const plan::Plan& plan, const plan::Rewiring& rewiring, const target::Target& target,
                const host::CheckResult& check);

Json check_json(const host::CheckResult& check);

}  // namespace plugsmith::report

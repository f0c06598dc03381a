// How the outputs of a whole model, and of its engine, compared.
#pragma once

#include <string>

#include "base/json.h"
#include "checks/result.h"

namespace plugsmith::report {

/// `title` is "Model" or "Engine". Empty, and null, for a check that was not asked for.
std::string outputs_text(const std::string& title, const checks::OutputCheck& check);
Json outputs_json(const checks::OutputCheck& check);

}  // namespace plugsmith::report

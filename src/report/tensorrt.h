// What the user's own TensorRT said: its parser, of a model, and its runtime, of an engine.
#pragma once

#include <string>

#include "base/json.h"
#include "checks/result.h"

namespace plugsmith::report {

/// Of the key "parser" in the JSON of `scan`.
std::string parser_text(const Json& answer);

/// Empty, and null, if no engine was asked for.
std::string engine_text(const checks::EngineCheck& engine);
Json engine_json(const checks::EngineCheck& engine);

}  // namespace plugsmith::report

// What the parser of the user's own TensorRT said of a model.
#pragma once

#include <string>

#include "base/json.h"

namespace plugsmith::report {

/// Of the key "parser" in the JSON of `scan`.
std::string parser_text(const Json& answer);

}  // namespace plugsmith::report

// From YAML to specs. Every mistake is an Error with its line and column.
#pragma once

#include "spec/spec.h"

namespace plugsmith::spec {

/// The specs in a text. `file` is for messages, and for the paths that the text names. Nothing is read from there.
Specs parse_specs(std::string text, const fs::path& file);

/// The operators of all the files. The references and definitions that they name must exist.
Specs read_specs(const std::vector<fs::path>& files);

}  // namespace plugsmith::spec

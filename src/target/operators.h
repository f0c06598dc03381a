// The names that TensorRT knows, by release. docs/tensorrt.md gives the sources.
#pragma once

#include <optional>
#include <string>

#include "target/release.h"

namespace plugsmith::target {

/// The first release that imports the operator: {} for all that plugsmith knows, and kNever for one that the parser
/// refuses by name. Nothing for a name that the parser takes for a plugin's.
std::optional<Release> importer_since(const std::string& op_type);

/// Whether NVIDIA's own plugin library has a plugin of this name.
bool is_stock_plugin(const std::string& op_type);

}  // namespace plugsmith::target

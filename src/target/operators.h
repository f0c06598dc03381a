// The names that TensorRT knows, by release. docs/tensorrt.md gives the sources.
#pragma once

#include <optional>
#include <string>

#include "target/release.h"

namespace plugsmith::target {

/// The first release that imports the operator: {} for all that plugsmith knows, and kNever for one that the parser
/// refuses by name. Nothing for a name that the parser takes for a plugin's.
std::optional<Release> importer_since(const std::string& op_type);

struct Lifetime {
  Release since = {};
  Release dropped_in = kNever;
};

/// The releases in which NVIDIA's own plugin library has a plugin of this name.
std::optional<Lifetime> stock_plugin_lifetime(const std::string& op_type);

inline bool is_stock_plugin(const std::string& op_type) { return stock_plugin_lifetime(op_type).has_value(); }

}  // namespace plugsmith::target

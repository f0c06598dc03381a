// JSON that keeps its keys in order, and that can hold any bytes a model uses as a name.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace plugsmith {

using Json = nlohmann::ordered_json;

/// Bytes that are not UTF-8 become U+FFFD.
inline std::string dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace plugsmith

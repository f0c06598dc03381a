// Fields as the bytes that a TensorRT 8 engine stores. Each is a FieldHeader, its name with a final NUL, and its data.
#pragma once

#include <string_view>

#include "plugsmith/tensorrt/fields.h"

namespace plugsmith::tensorrt {

struct FieldHeader {
  abi::FieldType type;
  int32_t length;
};

/// The size of a field's data. It is exact for the types that attributes have. For the others, which only foreign data
/// names, it covers what is read.
inline size_t data_bytes(const FieldHeader& header) {
  const bool is_wide = header.type == abi::FieldType::kInt64 || header.type == abi::FieldType::kFloat64;
  const size_t size = header.type == abi::FieldType::kChar ? 1 : is_wide ? 8 : 4;
  return size * static_cast<uint32_t>(header.length);
}

inline std::string bytes_of(const abi::Fields& fields) {
  std::string bytes;
  for (const abi::Field* field = fields.fields; field != fields.fields + fields.count; ++field) {
    const FieldHeader header{field->type, field->length};
    bytes.append(reinterpret_cast<const char*>(&header), sizeof header).append(field->name).push_back('\0');
    bytes.append(field->length > 0 ? static_cast<const char*>(field->data) : "", data_bytes(header));
  }
  return bytes;
}

inline Status read_bytes(std::string_view bytes, FieldList& fields) {
  do {
    FieldHeader header{};
    bytes.copy(reinterpret_cast<char*>(&header), sizeof header);
    const size_t end = bytes.find('\0', sizeof header);
    if (end == std::string_view::npos || bytes.size() - end - 1 < data_bytes(header)) {
      return Status::error("the engine's data for it is cut short, or is another library's; build the engine again");
    }
    fields.add(bytes.data() + sizeof header, header.type, bytes.data() + end + 1, header.length, data_bytes(header));
    bytes.remove_prefix(end + 1 + data_bytes(header));
  } while (!bytes.empty());
  return {};
}

}  // namespace plugsmith::tensorrt

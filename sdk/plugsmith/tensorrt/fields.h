// Attributes to and from TensorRT's plugin fields, for the ONNX parser, the network API and engines alike.
#pragma once

#include <charconv>
#include <cstring>
#include <limits>
#include <string>
#include <vector>

#include "plugsmith/attribute.h"
#include "plugsmith/status.h"
#include "plugsmith/tensorrt/abi.h"

namespace plugsmith::tensorrt {

/// Fields that own their names and data.
class FieldList {
 public:
  void add(std::string name, abi::FieldType type, const void* data, size_t count, size_t bytes) {
    entries_.push_back({std::move(name), bytes == 0 ? "" : std::string(static_cast<const char*>(data), bytes), type,
                        static_cast<int32_t>(count)});
  }

  template <class T>
  void add(std::string name, const std::vector<T>& values) {
    static_assert(std::is_same_v<T, float> || std::is_same_v<T, int32_t> || std::is_same_v<T, int64_t>);
    const abi::FieldType integer = sizeof(T) == 8 ? abi::FieldType::kInt64 : abi::FieldType::kInt32;
    add(std::move(name), std::is_integral_v<T> ? integer : abi::FieldType::kFloat32, values.data(), values.size(),
        values.size() * sizeof(T));
  }

  void add(std::string name, const std::string& text) {
    add(std::move(name), abi::FieldType::kChar, text.c_str(), text.size() + 1, text.size() + 1);
  }

  void add(const Attribute& attribute) {
    std::visit([&](const auto& value) { add(attribute.name, stored(value)); }, attribute.value);
  }

  /// The list as TensorRT takes it, valid until the list changes or moves. An empty field has null data, as the ONNX
  /// parser's has.
  const abi::Fields* view() {
    fields_.clear();
    for (const Entry& entry : entries_) {
      fields_.push_back(
          {entry.name.c_str(), entry.data.empty() ? nullptr : entry.data.data(), entry.type, entry.length});
    }
    view_ = {static_cast<int32_t>(fields_.size()), fields_.data()};
    return &view_;
  }

  /// Text that is equal only for equal lists.
  std::string fingerprint() const {
    std::string text;
    for (const Entry& entry : entries_) {
      text += entry.name + "=";
      for (const unsigned char byte : entry.data) {
        text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
      }
      text += ";";
    }
    return text;
  }

 private:
  struct Entry {
    std::string name;
    std::string data;
    abi::FieldType type;
    int32_t length;
  };

  static std::vector<int32_t> stored(const Choice& choice) { return {choice.get()}; }
  static std::vector<int32_t> stored(const bool* flag) { return {*flag ? 1 : 0}; }
  template <class T, class Stored = std::conditional_t<std::is_arithmetic_v<T>, std::vector<T>, T>>
  static Stored stored(const T* value) {
    return Stored{*value};
  }

  std::vector<Entry> entries_;
  std::vector<abi::Field> fields_;
  abi::Fields view_{};
};

namespace detail {

inline std::string text_of(const abi::Field& field) {
  std::string text(static_cast<const char*>(field.data), field.length);
  if (!text.empty() && text.back() == '\0') {
    text.pop_back();
  }
  return text;
}

template <class T, class Stored>
Status append(Stored value, std::vector<T>& values) {
  if constexpr (std::is_integral_v<T>) {
    if (value < std::numeric_limits<T>::min() || value > std::numeric_limits<T>::max()) {
      return Status::error("is out of range: ", value);
    }
  }
  values.push_back(static_cast<T>(value));
  return {};
}

template <class Stored, class T>
Status append_all(const abi::Field& field, std::vector<T>& values) {
  if constexpr (std::is_integral_v<T> && !std::is_integral_v<Stored>) {
    return Status::error("must hold integers, but holds floating-point numbers");
  } else {
    for (int32_t index = 0; index < field.length; ++index) {
      Stored value;
      std::memcpy(&value, static_cast<const char*>(field.data) + index * sizeof value, sizeof value);
      PLUGSMITH_TRY(append(value, values));
    }
    return {};
  }
}

/// The ONNX parser cuts integers to 32 bits, so wider ones travel as decimal text, separated by commas.
template <class T>
Status append_decimals(const std::string& text, std::vector<T>& values) {
  const char* end = text.data() + text.size();
  for (const char* next = text.data(); next < end; ++next) {
    int64_t value = 0;
    const auto [stop, error] = std::from_chars(next, end, value);
    if (error != std::errc() || (stop != end && *stop != ',')) {
      return Status::error("must hold numbers, but holds the text \"", text, "\"");
    }
    PLUGSMITH_TRY(append(value, values));
    next = stop;
  }
  return {};
}

template <class T>
Status read(const abi::Field& field, std::vector<T>* values) {
  values->clear();
  if (field.length == 0) {
    return {};
  }
  switch (field.type) {
    case abi::FieldType::kInt8: return append_all<int8_t>(field, *values);
    case abi::FieldType::kInt16: return append_all<int16_t>(field, *values);
    case abi::FieldType::kInt32: return append_all<int32_t>(field, *values);
    case abi::FieldType::kInt64: return append_all<int64_t>(field, *values);
    case abi::FieldType::kFloat32: return append_all<float>(field, *values);
    case abi::FieldType::kFloat64: return append_all<double>(field, *values);
    case abi::FieldType::kChar: return append_decimals(text_of(field), *values);
    default: return Status::error("must hold numbers, but has field type ", static_cast<int>(field.type));
  }
}

template <class T>
Status read(const abi::Field& field, T* value) {
  std::vector<std::conditional_t<std::is_same_v<T, bool>, int32_t, T>> values;
  PLUGSMITH_TRY(read(field, &values));
  if (values.size() != 1) {
    return Status::error("must hold one value, but holds ", values.size());
  }
  *value = static_cast<T>(values[0]);
  return {};
}

inline Status read(const abi::Field& field, std::string* text) {
  if (field.type != abi::FieldType::kChar) {
    return Status::error("must hold text, but has field type ", static_cast<int>(field.type));
  }
  *text = field.length == 0 ? "" : text_of(field);
  return {};
}

inline Status read(const abi::Field& field, const Choice& choice) {
  std::string given;
  if (!read(field, &given).ok()) {
    int32_t number = 0;
    PLUGSMITH_TRY(read(field, &number));
    given = std::to_string(number);
  }
  std::string offered;
  for (size_t index = 0; index < choice.names().size(); ++index) {
    if (given == choice.names()[index] || given == std::to_string(index)) {
      choice.set(static_cast<int32_t>(index));
      return {};
    }
    offered += (index == 0 ? "" : ", ") + std::to_string(index) + " (" + choice.names()[index] + ")";
  }
  return Status::error("must be one of ", offered, ", but is ", given);
}

}  // namespace detail

/// Sets each attribute for which `fields` has a value. Other fields are ignored.
inline Status read_fields(const abi::Fields* fields, const std::vector<Attribute>& attributes) {
  for (const Attribute& attribute : attributes) {
    const abi::Field* found = nullptr;
    for (int32_t index = 0; fields != nullptr && index < fields->count; ++index) {
      const abi::Field& field = fields->fields[index];
      const bool has_value = field.length == 0 || (field.length > 0 && field.data != nullptr);
      if (has_value && field.name != nullptr && std::strcmp(field.name, attribute.name) == 0) {
        found = &field;
      }
    }
    const auto read = [&](const auto& value) { return detail::read(*found, value); };
    const Status status = found != nullptr     ? std::visit(read, attribute.value)
                          : attribute.required ? Status::error("is required, but was not given")
                                               : Status();
    if (!status.ok()) {
      return Status::error("attribute \"", attribute.name, "\" ", status.message());
    }
  }
  return {};
}

}  // namespace plugsmith::tensorrt

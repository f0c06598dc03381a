// An operator's attributes, declared once. Parsing, serialization and ONNX nodes are all derived from the declaration.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "plugsmith/status.h"

namespace plugsmith {

/// A reference to an enumeration whose values count from 0. It may be given by number or by name.
class Choice {
 public:
  template <class Enum>
  Choice(Enum* value, std::vector<const char*> names) : value_(value), names_(std::move(names)) {
    static_assert(std::is_enum_v<Enum> && sizeof(Enum) == sizeof(int32_t));
  }

  const std::vector<const char*>& names() const { return names_; }
  void set(int32_t index) const { std::memcpy(value_, &index, sizeof index); }
  int32_t get() const {
    int32_t index = 0;
    std::memcpy(&index, value_, sizeof index);
    return index;
  }

 private:
  void* value_;
  std::vector<const char*> names_;
};

/// A name, and the member of the operator that holds its value. Unless it is required, the member's initial value is
/// the default, which is also how engines built before an attribute existed keep loading.
struct Attribute {
  const char* name;
  std::variant<bool*, int32_t*, int64_t*, float*, Choice, std::string*, std::vector<int32_t>*, std::vector<int64_t>*,
               std::vector<float>*>
      value;
  bool required = false;
};

/// Checks, for `validate`, that an attribute has `length` values, each from `least` to `most`.
inline Status expect_list(const char* name, const std::vector<int32_t>& list, size_t length, int32_t least,
                          int32_t most) {
  if (list.size() != length) {
    return Status::error("attribute \"", name, "\" must have ", length, " values, but has ", list.size());
  }
  for (const int32_t value : list) {
    if (value < least || value > most) {
      return Status::error("attribute \"", name, "\" must be from ", least, " to ", most, ", but has ", value);
    }
  }
  return {};
}

}  // namespace plugsmith

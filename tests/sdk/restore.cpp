// Restores plugins from stored fields, as loading an engine does, and prints what each would store in turn.
//
//   restore LIBRARY.so FIELDS.json
//
// The file has a plugin's name as each key, with its "version" and its "fields": {name: {type: [values]}}.
#include <fstream>
#include <iostream>

#include "base/json.h"
#include "runtime/driver/library.h"

namespace plugsmith {
namespace {

tensorrt::FieldList read_fields(const Json& stored) {
  tensorrt::FieldList fields;
  for (const auto& [name, field] : stored.items()) {
    if (field.contains("int32")) {
      fields.add(name, field["int32"].get<std::vector<int32_t>>());
    } else if (field.contains("int64")) {
      fields.add(name, field["int64"].get<std::vector<int64_t>>());
    } else if (field.contains("float32")) {
      fields.add(name, field["float32"].get<std::vector<float>>());
    } else {
      fields.add(name, field.at("text").get<std::string>());
    }
  }
  return fields;
}

template <class T>
std::vector<T> values_of(const abi::Field& field) {
  const auto* first = static_cast<const T*>(field.data);
  return {first, first + field.length};
}

Json describe(const abi::Field& field) {
  switch (field.type) {
    case abi::FieldType::kInt32: return {{"int32", values_of<int32_t>(field)}};
    case abi::FieldType::kInt64: return {{"int64", values_of<int64_t>(field)}};
    case abi::FieldType::kFloat32: return {{"float32", values_of<float>(field)}};
    default: return {{"text", static_cast<const char*>(field.data)}};
  }
}

Json restore_all(const runtime::Library& library, const Json& stored) {
  Json result;
  for (const auto& creator : library.creators()) {
    Json& entry = result[creator->name] = {{"version", creator->version}, {"fields", Json::object()}};
    tensorrt::FieldList given = read_fields(stored.at(creator->name).at("fields"));
    tensorrt::FieldList again = creator->restore(*given.view())->serialize();
    const abi::Fields& fields = *again.view();
    for (int32_t index = 0; index < fields.count; ++index) {
      entry["fields"][fields.fields[index].name] = describe(fields.fields[index]);
    }
  }
  return result;
}

}  // namespace
}  // namespace plugsmith

int main(int count, char** words) {
  using namespace plugsmith;
  try {
    std::cout << dump(restore_all(runtime::Library(count == 3 ? words[1] : ""), Json::parse(std::ifstream(words[2]))));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

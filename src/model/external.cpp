#include "model/external.h"

#include <map>
#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace plugsmith::model {
namespace {

using onnx::TensorProto;

constexpr const char* kStoredElement = "plugsmith_element";
constexpr const char* kStoredBytes = "plugsmith_bytes";
constexpr const char* kFlippedBits = "plugsmith_flipped";

bool is_note(const onnx::StringStringEntryProto& entry) { return entry.key().starts_with("plugsmith_"); }

void add_entry(TensorProto& tensor, const std::string& key, const std::string& value) {
  auto& entry = *tensor.add_external_data();
  entry.set_key(key);
  entry.set_value(value);
}

fs::path locate_file(const TensorProto& tensor, const std::string& location, const fs::path& model_path) {
  const fs::path folder = fs::canonical(model_path.parent_path());
  fs::path file = fs::weakly_canonical(folder / location);
  // A download cache may link both the model and its data to files in another folder.
  const bool inside = is_inside((folder / location).lexically_normal(), folder) &&
                      (is_inside(file, folder) || is_inside(file, fs::weakly_canonical(model_path).parent_path()));
  if (!inside) {
    throw Error("the data of tensor {} must be inside the model's folder, but is at {}; move it beside the model",
                quote(tensor.name()), quote(location));
  }
  if (!fs::is_regular_file(file)) {
    throw Error("tensor {} has external data in {}, but that file is missing; copy it beside the model",
                quote(tensor.name()), quote(location));
  }
  return file;
}

}  // namespace

ReadPart Stretch::open() const {
  const std::shared_ptr<const File> opened(new File(File::open(file)));
  const auto stored = [opened, start = offset, end = stored_bytes, bits = flipped_bits](uint64_t first,
                                                                                        uint64_t bytes) {
    std::string part = opened->read(start + first, std::min(bytes, end - std::min(first, end)));
    for (size_t index = 0; bits != 0 && index < part.size(); ++index) {
      part[index] = static_cast<char>(part[index] ^ bits);
    }
    part.resize(bytes);
    return part;
  };
  return converting(stored, stored_element, element);
}

Stretch locate(const TensorProto& tensor, const fs::path& model_path) {
  std::map<std::string, std::string> entries;
  for (const auto& entry : tensor.external_data()) {
    entries[entry.key()] = entry.value();
  }
  const auto number = [&](const std::string& key, uint64_t fallback) -> uint64_t {
    const auto value = entries.contains(key) ? parse_integer(entries[key]) : static_cast<int64_t>(fallback);
    if (!value || *value < 0) {
      throw Error("the external {} of tensor {} must be a count of bytes, but is {}; export the model again", key,
                  quote(tensor.name()), quote(entries[key]));
    }
    return *value;
  };
  const fs::path file = locate_file(tensor, entries["location"], model_path);
  const uint64_t size = fs::file_size(file);
  const uint64_t offset = number("offset", 0);
  const Element element = element_of(tensor);
  const bool size_known = size_of(element) > 0;
  const uint64_t needed = number(kStoredBytes, byte_count(tensor));
  const uint64_t declared = number("length", size_known ? needed : size - std::min(size, offset));
  if (offset + std::max(declared, needed) > size || declared < needed) {
    throw Error(
        "tensor {} needs {} bytes at offset {} of {}, but they are not there (the file has {}); it is truncated or "
        "a Git LFS pointer, so fetch it again",
        quote(tensor.name()), std::max(declared, needed), offset, quote(entries["location"]), size);
  }
  return {.file = file,
          .offset = offset,
          .stored_bytes = size_known ? needed : declared,
          .stored_element = static_cast<Element>(number(kStoredElement, element)),
          .length = size_known ? byte_count(tensor) : declared,
          .element = element,
          .flipped_bits = static_cast<uint8_t>(number(kFlippedBits, 0))};
}

void place(TensorProto& tensor, const std::string& location, uint64_t offset, uint64_t length) {
  tensor.clear_external_data();
  add_entry(tensor, "location", location);
  add_entry(tensor, "offset", std::to_string(offset));
  add_entry(tensor, "length", std::to_string(length));
}

void note_stored_form(TensorProto& tensor, Element element, uint64_t bytes) {
  add_entry(tensor, kStoredElement, std::to_string(element));
  add_entry(tensor, kStoredBytes, std::to_string(bytes));
}

void note_flipped_bits(TensorProto& tensor, uint8_t bits) { add_entry(tensor, kFlippedBits, std::to_string(bits)); }

bool has_stored_form(const TensorProto& tensor) { return std::ranges::any_of(tensor.external_data(), is_note); }

void drop_stored_form(TensorProto& tensor) {
  auto& entries = *tensor.mutable_external_data();
  entries.erase(std::remove_if(entries.begin(), entries.end(), is_note), entries.end());
}

}  // namespace plugsmith::model

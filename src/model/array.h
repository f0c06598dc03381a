// A tensor's values in host memory.
#pragma once

#include <onnx/onnx_pb.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/pieces.h"
#include "plugsmith/scalar.h"

namespace plugsmith::model {

/// ONNX's element types, a superset of those that can cross a plugin's boundary.
using Element = onnx::TensorProto::DataType;
using Extents = std::vector<int64_t>;

/// As NumPy spells it: "float32".
std::string name_of(Element element);

/// 0 for strings and for types of less than a byte.
size_t size_of(Element element);

bool is_float(Element element);
std::optional<DataType> boundary_type(Element element);
Element element_of(DataType type);

int64_t volume(const Extents& extents);

inline Extents extents_of(const onnx::TensorProto& tensor) { return {tensor.dims().begin(), tensor.dims().end()}; }
inline Element element_of(const onnx::TensorProto& tensor) { return static_cast<Element>(tensor.data_type()); }
inline uint64_t byte_count(const onnx::TensorProto& tensor) {
  return volume(extents_of(tensor)) * size_of(element_of(tensor));
}

/// "[2,3]", with "?" for a negative extent.
std::string text_of(const Extents& extents);

/// Row-major. With an UNDEFINED element, `bytes` is a value that only the Python worker can read, such as a sequence.
struct Array {
  Element element = onnx::TensorProto::UNDEFINED;
  Extents extents;
  std::string bytes;

  static Array zeros(Element element, Extents extents);

  int64_t size() const { return volume(extents); }
  int rank() const { return static_cast<int>(extents.size()); }

  /// For booleans, integers and floating-point types of 16 bits or more.
  double get(int64_t index) const;
  void set(int64_t index, double value);
  Array converted(Element to) const;

  /// Exact for every integer type.
  int64_t integer(int64_t index) const;
  std::vector<int64_t> integers() const;

  /// "float32[2,3]"
  std::string describe() const;
};

/// The same values in another type, converted as they are read.
ReadPart converting(ReadPart read, Element from, Element to);

/// `element` is an integer type or BOOL. `values` must fill the extents.
Array integer_array(const Extents& extents, const std::vector<int64_t>& values,
                    Element element = onnx::TensorProto::INT64);

}  // namespace plugsmith::model

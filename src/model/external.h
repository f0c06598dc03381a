// A tensor whose bytes are in a file beside the model.
#pragma once

#include <onnx/onnx_pb.h>

#include "base/files.h"
#include "model/array.h"

namespace plugsmith::model {

inline bool is_external(const onnx::TensorProto& tensor) {
  return tensor.data_location() == onnx::TensorProto::EXTERNAL;
}

inline Extents extents_of(const onnx::TensorProto& tensor) { return {tensor.dims().begin(), tensor.dims().end()}; }
inline Element element_of(const onnx::TensorProto& tensor) { return static_cast<Element>(tensor.data_type()); }
inline uint64_t byte_count(const onnx::TensorProto& tensor) {
  return volume(extents_of(tensor)) * size_of(element_of(tensor));
}

struct Stretch {
  fs::path file;
  uint64_t offset = 0;
  uint64_t stored_bytes = 0;
  Element stored_element = {};
  uint64_t length = 0;  ///< As the tensor has them, which differs after `note_stored_form`
  Element element = {};

  /// A part of the tensor's bytes, in whole elements.
  std::string read(uint64_t first, uint64_t bytes) const;

  auto operator<=>(const Stretch&) const = default;
};

/// Checks that the bytes are there, and inside the model's folder, without reading them.
Stretch locate(const onnx::TensorProto& tensor, const fs::path& model_path);

void place(onnx::TensorProto& tensor, const std::string& location, uint64_t offset, uint64_t length);

/// Lets the tensor take another type or more elements than its file has, so that a weight of any size can change its
/// form piece by piece when it is copied. The values are converted from `element`, and zeros follow them.
void note_stored_form(onnx::TensorProto& tensor, Element element, uint64_t bytes);

/// That note is ours, and means nothing in a file.
void drop_stored_form(onnx::TensorProto& tensor);

}  // namespace plugsmith::model

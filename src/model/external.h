// A tensor whose bytes are in a file beside the model.
#pragma once

#include <onnx/onnx_pb.h>

#include "base/files.h"
#include "model/array.h"

namespace plugsmith::model {

inline bool is_external(const onnx::TensorProto& tensor) {
  return tensor.data_location() == onnx::TensorProto::EXTERNAL;
}

struct Stretch {
  fs::path file;
  uint64_t offset = 0;
  uint64_t stored_bytes = 0;
  Element stored_element = {};
  uint64_t length = 0;  ///< As the tensor has them, which differs after `note_stored_form`
  Element element = {};
  uint8_t flipped_bits = 0;  ///< Those of each stored byte

  /// Reads the bytes as the tensor has them.
  ReadPart open() const;

  auto operator<=>(const Stretch&) const = default;
};

/// Checks that the bytes are there, and inside the model's folder, without reading them.
Stretch locate(const onnx::TensorProto& tensor, const fs::path& model_path);

void place(onnx::TensorProto& tensor, const std::string& location, uint64_t offset, uint64_t length);

/// Lets the tensor take another type or more elements than its file has, so that a weight of any size can change its
/// form piece by piece when it is copied. The values are converted from `element`, and zeros follow them.
void note_stored_form(onnx::TensorProto& tensor, Element element, uint64_t bytes);

/// The same for bytes of which some bits are to be inverted.
void note_flipped_bits(onnx::TensorProto& tensor, uint8_t bits);

bool has_stored_form(const onnx::TensorProto& tensor);

/// Those notes are ours, and mean nothing in a file.
void drop_stored_form(onnx::TensorProto& tensor);

}  // namespace plugsmith::model

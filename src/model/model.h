// An ONNX model on its way from one file to another.
#pragma once

#include <onnx/onnx_pb.h>

#include "base/files.h"

namespace plugsmith::model {

constexpr int kMaxNesting = 64;  ///< Of subgraphs and function calls together.
constexpr int64_t kMaxNodes = 1'000'000;

struct Model {
  onnx::ModelProto proto;
  fs::path path;  ///< Where it was read from. External data stays there, unread, until it is needed.
};

/// Reads a model, with its nodes in an order in which they can run. Anything malformed is an Error.
Model load(const fs::path& path);

/// Writes the model, and any external data as one file beside it: NAME.data. The model then refers to the new files.
void save(Model& model, const fs::path& path);

}  // namespace plugsmith::model

// The tensors stored in a model, in the file itself or as external data.
#pragma once

#include "model/array.h"
#include "model/model.h"

namespace plugsmith::model {

/// Checks that external data is there, and inside the model's folder, without reading it.
void check_weights(Model& model);

/// Copies all external data into `file`, in bounded memory, and points the model at that.
void move_external_data(Model& model, const fs::path& file);

/// The values of a tensor of the model at `model_path`.
Array read_tensor(const onnx::TensorProto& tensor, const fs::path& model_path);

/// A copy that keeps only the small tensors' values, which shapes may depend on. `model` is the same afterwards.
onnx::ModelProto without_weights(Model& model);

/// Whether a tensor of a model from `without_weights` still has its values.
bool has_values(const onnx::TensorProto& tensor);

}  // namespace plugsmith::model

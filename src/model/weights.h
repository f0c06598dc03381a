// The tensors stored in a model, in the file itself or as external data.
#pragma once

#include <set>

#include "model/array.h"
#include "model/model.h"

namespace plugsmith::model {

/// Checks that external data is there, and inside the model's folder, without reading it.
void check_weights(Model& model);

/// The files that hold external data.
std::set<fs::path> data_files(Model& model);

/// Points external data at the files that its links lead to, because ONNX and ONNX Runtime follow no link out of a
/// folder. `load` has checked where they lead. Gives the folder from which the new locations start.
fs::path resolve_data_links(onnx::ModelProto& model, const fs::path& folder);

/// Copies all external data into `file`, in bounded memory, and points the model at that.
void move_external_data(Model& model, const fs::path& file);

/// Brings the external data of sparse Constant nodes into the model, for `values_of_constant`.
void read_sparse_constants(Model& model);

/// The values of a tensor of the model at `model_path`.
Array read_tensor(const onnx::TensorProto& tensor, const fs::path& model_path);

/// What a Constant node gives, in whichever attribute it has it. A sparse tensor is made dense. Nothing for strings.
std::optional<onnx::TensorProto> values_of_constant(const onnx::NodeProto& node);

/// The tensor's bytes as a 1-D int32 tensor, padded with zeros. External data stays where it is.
onnx::TensorProto packed(const onnx::TensorProto& tensor, const fs::path& model_path);

/// Large external data stays where it is, and is converted when it is read or moved.
onnx::TensorProto converted(const onnx::TensorProto& tensor, Element to, const fs::path& model_path);

/// Unsigned integers of 8 or 4 bits, less half their range: `to` is INT8 or INT4, and `extents` take the same bytes.
/// Large external data stays where it is.
onnx::TensorProto made_signed(const onnx::TensorProto& tensor, Element to, const Extents& extents,
                              const fs::path& model_path);

onnx::TensorProto tensor_of(const Array& array, const std::string& name = "");

/// A copy that keeps only the small tensors' values, which shapes may depend on. `model` is the same afterwards.
onnx::ModelProto without_weights(Model& model);

/// Whether a tensor of a model from `without_weights` still has its values.
bool has_values(const onnx::TensorProto& tensor);

}  // namespace plugsmith::model

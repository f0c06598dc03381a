// The values of small integer and boolean tensors, as far as they follow from constants and shapes. TensorRT folds the
// same computations, so its verdicts on axes, conditions and sizes depend on them.
#pragma once

#include <functional>

#include "model/type.h"

namespace plugsmith::model {

/// A tensor's elements in row-major order. Each is a number, the symbol of an extent, or unknown.
using PartialValues = onnx::TensorShapeProto;

/// Nothing for a tensor that is large, or of another type.
std::optional<PartialValues> partial_values(const onnx::TensorProto& tensor);

/// Nothing unless the type has fixed extents and every element is a number.
std::optional<Array> whole_values(const PartialValues& values, const Type& type);

/// One of a node's inputs. Nothing is known of its values if they are null.
struct PartialTensor {
  Type type;
  const PartialValues* values = nullptr;
};

/// Those of the first output of one of ONNX's own nodes, whose type has been inferred.
std::optional<PartialValues> propagate_values(const onnx::NodeProto& node, const std::vector<PartialTensor>& inputs,
                                              const Type& output);

}  // namespace plugsmith::model

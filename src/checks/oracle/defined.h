// Whether ONNX defines a function's result for some inputs. On others, a right plugin may differ from its oracle.
#pragma once

#include "checks/oracle/oracle.h"

namespace plugsmith::checks {

bool takes_indices(const onnx::FunctionProto& function);

/// Whether `has_defined_result` depends on the inputs at all.
bool may_be_undefined(const onnx::FunctionProto& function);

/// False if a real or a power goes into an integer type that cannot hold it, an index is out of range, or a scatter
/// writes two values to one place.
bool has_defined_result(const onnx::FunctionProto& function, const Sample& inputs, Python& python);

/// An Error that names the node, if an index is out of range.
void check_index_ranges(const onnx::FunctionProto& function, const Sample& inputs, Python& python);

/// An Error if no implementation of ONNX takes the inputs, although ONNX Runtime does once their integers are 1 or 0.
void check_integers(const onnx::FunctionProto& function, Sample inputs, Python& python);

inline bool is_index_type(model::Element element) {
  return element == onnx::TensorProto::INT32 || element == onnx::TensorProto::INT64;
}

}  // namespace plugsmith::checks

// Whether ONNX defines a region's result for some inputs. On others, a right plugin may differ from its oracle.
// `inputs` are the plugin node's.
#pragma once

#include "host/oracle.h"

namespace plugsmith::host {

/// Whether `is_defined` depends on the inputs at all.
bool may_be_undefined(const Original& original);

/// False if a real or a power goes into an integer type that cannot hold it, an index is out of range, or a scatter
/// writes two values to one place.
bool is_defined(const Original& original, const std::vector<model::Array>& inputs, Python& python);

/// An Error that names the node, if an index is out of range, or if ONNX Runtime refuses the values of integers.
void check_indices(const Original& original, const std::vector<Value>& inputs, Python& python);

}  // namespace plugsmith::host

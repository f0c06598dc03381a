// Whether ONNX defines a region's result for some inputs. On others, a right plugin may differ from its oracle.
#pragma once

#include "host/oracle.h"

namespace plugsmith::host {

/// Whether `is_defined` depends on the inputs at all.
bool may_be_undefined(const Original& original);

/// False if a real is cast to an integer type that cannot hold it, or a scatter writes two values to one place.
/// `inputs` are the plugin node's.
bool is_defined(const Original& original, const std::vector<model::Array>& inputs, Python& python);

}  // namespace plugsmith::host

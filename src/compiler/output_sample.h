// A few elements of a tensor that may be too large to compute.
#pragma once

#include <functional>

#include "model/array.h"

namespace plugsmith::compiler {

/// `values` has all the elements if there are few, and else the first, the last and others that the size determines.
struct OutputSample {
  model::Element element;
  model::Extents extents;
  std::vector<double> values;
};

using InputElement = std::function<double(int input, int64_t offset)>;

}  // namespace plugsmith::compiler

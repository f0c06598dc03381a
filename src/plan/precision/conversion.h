// Converts a model's float32 tensors to float16 or bfloat16, except for those that this would spoil.
#pragma once

#include "plan/registry.h"

namespace plugsmith::plan {

struct KeptTensor {
  std::string name;
  std::string reason;
};

struct Conversion {
  size_t converted = 0;  ///< How many nodes now compute in 16 bits
  std::vector<KeptTensor> kept = {};
};

/// To the precision of the options. The model's inputs and outputs keep their types.
Conversion convert_precision(Planning& planning);

}  // namespace plugsmith::plan

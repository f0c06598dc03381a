// Inputs whose element type is known only at run time. For those that a kernel reads rarely, such as boxes, indices and
// thresholds, a uniform branch costs less than compiling the kernel once for each type.
#pragma once

#include <cstdint>

#include "plugsmith/portability.h"
#include "plugsmith/scalar.h"

namespace plugsmith {

struct Untyped {
  const void* data = nullptr;
  DataType type = DataType::kFloat32;

  /// For float32, float16 and bfloat16: the elements at `index_of(0)` and on, whose loads are all in flight together.
  template <int Count, class IndexOf>
  PLUGSMITH_DEVICE void read(float (&values)[Count], IndexOf index_of) const {
    if (type == DataType::kFloat32) {
      PLUGSMITH_UNROLL
      for (int at = 0; at < Count; ++at) {
        values[at] = static_cast<const float*>(data)[index_of(at)];
      }
      return;
    }
    PLUGSMITH_UNROLL
    for (int at = 0; at < Count; ++at) {
      const uint16_t bits = static_cast<const uint16_t*>(data)[index_of(at)];
      values[at] = type == DataType::kFloat16 ? static_cast<float>(bit_cast<Half>(bits))
                                              : static_cast<float>(bit_cast<BFloat16>(bits));
    }
  }

  PLUGSMITH_DEVICE float real(int64_t index) const {
    float value[1];
    read(value, [&](int /*at*/) { return index; });
    return value[0];
  }

  /// For int32 and int64.
  PLUGSMITH_DEVICE int64_t integer(int64_t index) const {
    return type == DataType::kInt64 ? static_cast<const int64_t*>(data)[index]
                                    : static_cast<const int32_t*>(data)[index];
  }
};

}  // namespace plugsmith

// Inputs whose element type is known only at run time. For those that a kernel reads rarely, such as boxes, indices and
// thresholds, a uniform branch costs less than compiling the kernel once for each type.
#pragma once

#include <cstdint>

#include "plugsmith/tensor.h"

namespace plugsmith {

struct Untyped {
  const void* data = nullptr;
  DataType type = DataType::kFloat32;

  /// Whether it is the widest of its kind. Hot kernels test this flag, which costs fewer registers than the type.
  bool is_wide = type == DataType::kFloat32 || type == DataType::kInt64;

  /// Reads float32, float16 or bfloat16 elements at `index_of(0)` and on, with all their loads in flight together.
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

  /// The address of an int32 or int64 element.
  PLUGSMITH_DEVICE const int32_t* words(int64_t index) const {
    return static_cast<const int32_t*>(data) + (is_wide ? 2 * index : index);
  }

  /// An int32 or int64 element. It is read by words, because two loads of different sizes would need a branch.
  PLUGSMITH_DEVICE int64_t integer(int64_t index) const {
    const int32_t low = words(index)[0];
    const int32_t high = is_wide ? words(index)[1] : low >> 31;
    return static_cast<int64_t>(uint64_t{static_cast<uint32_t>(high)} << 32 | static_cast<uint32_t>(low));
  }
};

inline Untyped untyped(const Input& input) { return {input.data, input.type}; }

}  // namespace plugsmith

// Reads coordinates and weights, whose type is only known at run time.
#pragma once

#include "deform_attention/problem.h"
#include "plugsmith/device.h"

namespace plugsmith::deform_attention {

/// One row of a tensor that is T or float32, as records of N numbers.
template <class T, int N, bool IsAligned>
class Row {
 public:
  PLUGSMITH_DEVICE Row(const Untyped& tensor, uint32_t row, uint32_t records)
      : is_wide_(std::is_same_v<T, float> || tensor.is_wide),
        data_(advance(static_cast<const char*>(tensor.data), row, records * record_bytes())) {}

  PLUGSMITH_DEVICE Vector<float, N> operator[](uint32_t index) const {
    const char* record = advance(data_, index, record_bytes());
    return is_wide_ ? read<float>(record) : read<T>(record);
  }

 private:
  PLUGSMITH_DEVICE uint32_t record_bytes() const { return N * (is_wide_ ? sizeof(float) : sizeof(T)); }

  template <class Stored>
  PLUGSMITH_DEVICE static Vector<float, N> read(const char* record) {
    Vector<Stored, N> stored;
    if constexpr (IsAligned) {
      stored = load_read_only<Vector<Stored, N>>(record);
    }
    Vector<float, N> values;
    PLUGSMITH_UNROLL
    for (int index = 0; index < N; ++index) {
      values[index] =
          static_cast<float>(IsAligned ? stored[index] : load_read_only<Stored>(record + index * sizeof(Stored)));
    }
    return values;
  }

  bool is_wide_;
  const char* data_;
};

}  // namespace plugsmith::deform_attention

// Element types: their run-time tags, and 16-bit floats that are the same type on the host, the GPU and the emulator.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "plugsmith/portability.h"

namespace plugsmith {

template <class To, class From>
PLUGSMITH_HOST_DEVICE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/// 0 <= index < count, in one comparison. `count` is not negative.
template <class Index, class Count>
PLUGSMITH_HOST_DEVICE bool is_below(Index index, Count count) {
  using Unsigned = std::make_unsigned_t<std::common_type_t<Index, Count>>;
  return static_cast<Unsigned>(index) < static_cast<Unsigned>(count);
}

/// IEEE binary16. It only stores: arithmetic goes through float. Conversions round to nearest, ties to even.
struct Half {
  uint16_t bits;

  Half() = default;
  PLUGSMITH_HOST_DEVICE explicit Half(float value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const uint32_t word = bit_cast<uint32_t>(value);
    const uint32_t magnitude = word & 0x7fffffffU;
    uint32_t result = 0;
    if (magnitude > 0x7f800000U) {  // NaN
      result = 0x7e00;
    } else if (magnitude >= 0x477ff000U) {  // 65520 and above round to infinity
      result = 0x7c00;
    } else if (magnitude < 0x38800000U) {  // Subnormal: floats near 0.5 are 2^-24 apart, so the sum does the rounding.
      result = bit_cast<uint32_t>(bit_cast<float>(magnitude) + 0.5F) - bit_cast<uint32_t>(0.5F);
    } else {
      result = (magnitude - (112U << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    }
    bits = static_cast<uint16_t>(result | ((word >> 16) & 0x8000));
#endif
  }

  PLUGSMITH_HOST_DEVICE explicit operator float() const {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const uint32_t shifted = (bits & 0x7fffU) << 13;
    const bool finite = (bits & 0x7c00) != 0x7c00;
    const float magnitude = finite ? bit_cast<float>(shifted) * 0x1p112F : bit_cast<float>(shifted | 0x7f800000U);
    return (bits & 0x8000) != 0 ? -magnitude : magnitude;
#endif
  }
};

/// The upper half of a float. Like Half, it only stores.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  PLUGSMITH_HOST_DEVICE explicit BFloat16(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const uint32_t word = bit_cast<uint32_t>(value);
    const bool is_nan = (word & 0x7fffffffU) > 0x7f800000U;
    bits = static_cast<uint16_t>(is_nan ? 0x7fff : (word + 0x7fff + ((word >> 16) & 1)) >> 16);
#endif
  }

  PLUGSMITH_HOST_DEVICE explicit operator float() const { return bit_cast<float>(static_cast<uint32_t>(bits) << 16); }
};

/// The types that can cross a plugin's boundary, numbered as TensorRT numbers them.
enum class DataType : int32_t {
  kFloat32 = 0,
  kFloat16 = 1,
  kInt8 = 2,
  kInt32 = 3,
  kBool = 4,
  kBFloat16 = 7,
  kInt64 = 8,
};

constexpr size_t size_of(DataType type) {
  switch (type) {
    case DataType::kInt64: return 8;
    case DataType::kFloat32:
    case DataType::kInt32: return 4;
    case DataType::kFloat16:
    case DataType::kBFloat16: return 2;
    default: return 1;
  }
}

constexpr const char* name_of(DataType type) {
  switch (type) {
    case DataType::kFloat32: return "float32";
    case DataType::kFloat16: return "float16";
    case DataType::kInt8: return "int8";
    case DataType::kInt32: return "int32";
    case DataType::kBool: return "bool";
    case DataType::kBFloat16: return "bfloat16";
    case DataType::kInt64: return "int64";
  }
  return "an unknown type";
}

template <class T>
constexpr DataType data_type_of() {
  using Bare = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Bare, float>) {
    return DataType::kFloat32;
  } else if constexpr (std::is_same_v<Bare, Half>) {
    return DataType::kFloat16;
  } else if constexpr (std::is_same_v<Bare, BFloat16>) {
    return DataType::kBFloat16;
  } else if constexpr (std::is_same_v<Bare, int8_t>) {
    return DataType::kInt8;
  } else if constexpr (std::is_same_v<Bare, int32_t>) {
    return DataType::kInt32;
  } else if constexpr (std::is_same_v<Bare, int64_t>) {
    return DataType::kInt64;
  } else {
    static_assert(std::is_same_v<Bare, bool>, "this type cannot cross a plugin's boundary");
    return DataType::kBool;
  }
}

/// Calls `function` with a value of the C++ type for `type`, which must be one of the three floating-point types.
template <class Function>
auto with_float_type(DataType type, Function&& function) {
  switch (type) {
    case DataType::kFloat16: return function(Half{});
    case DataType::kBFloat16: return function(BFloat16{});
    default: return function(float{});
  }
}

/// How many elements of `element_bytes` one access moves, in a run of `count`.
PLUGSMITH_HOST_DEVICE constexpr int access_length(int count, int element_bytes) {
  return (count & -count) * element_bytes > 16 ? 16 / element_bytes : count & -count;
}

}  // namespace plugsmith

// Vector elements: neighbours that one thread handles together, and their accesses of up to 16 bytes. Generated code
// calls them lanes, as SIMD does. They have nothing to do with the lanes of a warp.
//
// A generated body is a template over a width. Above 1, its `fits` has made sure that every vector is aligned.
#pragma once

#include "plugsmith/device/memory.h"

namespace plugsmith {

template <class T, int Count>
struct Lanes {
  T values[Count];

  PLUGSMITH_HOST_DEVICE T& operator[](int element) { return values[element]; }
  PLUGSMITH_HOST_DEVICE const T& operator[](int element) const { return values[element]; }
};

/// The type in which a stored T is computed.
template <class T>
using Computed = std::conditional_t<std::is_arithmetic_v<T>, T, float>;

/// `Length` values, rounded to T.
template <class T, int Length, class Value>
PLUGSMITH_DEVICE Vector<T, Length> narrowed(const Value* values) {
  Vector<T, Length> vector;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (!std::is_arithmetic_v<T> && Length > 1) {  // One instruction rounds and packs two.
    Vector<uint32_t, Length / 2> pairs;
    PLUGSMITH_UNROLL
    for (int pair = 0; pair < Length / 2; ++pair) {
      const float low = values[2 * pair];
      const float high = values[2 * pair + 1];
      if constexpr (std::is_same_v<T, Half>) {
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pairs[pair]) : "f"(high), "f"(low));
      } else {
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pairs[pair]) : "f"(high), "f"(low));
      }
    }
    vector = bit_cast<Vector<T, Length>>(pairs);
  } else
#endif
  {
    PLUGSMITH_UNROLL
    for (int element = 0; element < Length; ++element) {
      vector[element] = static_cast<T>(static_cast<Computed<T>>(values[element]));
    }
  }
  return vector;
}

namespace detail {

template <int Length, class T, class Value, int Count>
PLUGSMITH_DEVICE void store_by(T* address, const Lanes<Value, Count>& elements) {
  PLUGSMITH_UNROLL
  for (int first = 0; first < Count; first += Length) {
    store(address + first, narrowed<T, Length>(elements.values + first));
  }
}

}  // namespace detail

/// Loads `Count` vector elements. Unless `wanted`, nothing is read and they are zeros.
template <int Width, int Count = Width, class T>
PLUGSMITH_DEVICE Lanes<Computed<T>, Count> load_lanes(const T* address, bool wanted = true) {
  constexpr int kLength = Width > 1 ? access_length(Count, sizeof(T)) : 1;
  Lanes<Computed<T>, Count> elements;
  PLUGSMITH_UNROLL
  for (int first = 0; first < Count; first += kLength) {
    const auto vector = wanted ? load<Vector<T, kLength>>(address + first) : Vector<T, kLength>{};
    PLUGSMITH_UNROLL
    for (int element = 0; element < kLength; ++element) {
      elements[first + element] = static_cast<Computed<T>>(vector[element]);
    }
  }
  return elements;
}

template <int Width, class T, class Value, int Count>
PLUGSMITH_DEVICE void store_lanes(T* address, const Lanes<Value, Count>& elements) {
  constexpr int kLength = access_length(Count, sizeof(T));
  if (Width > 1 || kLength == 1 || is_aligned(address, kLength * sizeof(T))) {
    detail::store_by<kLength>(address, elements);
  } else {
    detail::store_by<1>(address, elements);
  }
}

/// One element, or zero unless it is `wanted`.
template <class T, class Index>
PLUGSMITH_DEVICE Computed<T> load_if(bool wanted, const T* tensor, Index offset) {
  return static_cast<Computed<T>>(wanted ? tensor[offset] : T{});
}

/// One element that is not needed again, so that it is the first to leave L2.
template <class T, class Index>
PLUGSMITH_DEVICE Computed<T> load_streaming(const T* tensor, Index offset) {
#ifdef __CUDA_ARCH__
  return static_cast<Computed<T>>(bit_cast<T>(__ldcs(reinterpret_cast<const detail::Word<T>*>(tensor + offset))));
#else
  return static_cast<Computed<T>>(tensor[offset]);
#endif
}

}  // namespace plugsmith

// Shared memory, and vector accesses of up to 16 bytes. The emulator checks their alignment.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "plugsmith/device/runtime.h"
#include "plugsmith/scalar.h"

namespace plugsmith {

/// N elements that move in one instruction. Its address must be a multiple of its size.
template <class T, int N>
struct alignas(sizeof(T) * N) Vector {
  T elements[N];

  PLUGSMITH_HOST_DEVICE T& operator[](int index) { return elements[index]; }
  PLUGSMITH_HOST_DEVICE const T& operator[](int index) const { return elements[index]; }
};

PLUGSMITH_HOST_DEVICE bool is_aligned(const void* address, size_t bytes) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

/// Whether all take accesses of 16 bytes.
template <class... Pointers>
bool are_aligned(const Pointers*... pointers) {
  return (is_aligned(pointers, 16) && ...);
}

/// One of the floats, Halfs or BFloat16s that `words` hold.
template <class T>
PLUGSMITH_DEVICE float element_of(const Vector<uint32_t, 4>& words, int index) {
  if constexpr (std::is_same_v<T, float>) {
    return bit_cast<float>(words[index]);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return bit_cast<float>(index % 2 == 0 ? words[index / 2] << 16 : words[index / 2] & 0xffff0000U);
  } else {
    auto halves = bit_cast<Vector<Half, 2>>(words[index / 2]);
#ifdef __CUDA_ARCH__  // The conversion can then read either half in place; the compiler would shift it down first.
    asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0].bits), "=h"(halves[1].bits) : "r"(words[index / 2]));
#endif
    return static_cast<float>(halves[index % 2]);
  }
}

/// `base`, in global memory, moved by `index * stride` bytes. With 32-bit factors that is one instruction. Left to
/// itself, the compiler takes such sums apart and spends four or five on each address of an inner loop.
template <class T, class Index>
PLUGSMITH_DEVICE T* advance(T* base, Index index, Index stride = sizeof(T)) {
  static_assert(std::is_unsigned_v<Index>);
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(Index) == 4) {
    // ptxas makes one instruction of this, but three of the mad.wide that it equals.
    asm("{.reg .b32 low, high; mov.b64 {low, high}, %0;"
        "mad.lo.cc.u32 low, %1, %2, low; madc.hi.u32 high, %1, %2, high; mov.b64 %0, {low, high};}"
        : "+l"(base)
        : "r"(index), "r"(stride));
    __builtin_assume(__isGlobal(base));
    return base;
  }
#endif
  using Byte = std::conditional_t<std::is_const_v<T>, const char, char>;
  return reinterpret_cast<T*>(reinterpret_cast<Byte*>(base) + uint64_t{index} * stride);
}

namespace detail {

#ifdef __CUDACC__
/// The built-in type of V's size. Moving that, and not V's members, is what guarantees a single instruction.
template <class V>
using Word =
    std::conditional_t<sizeof(V) == 16, uint4,
                       std::conditional_t<sizeof(V) == 8, uint2,
                                          std::conditional_t<sizeof(V) == 4, uint32_t,
                                                             std::conditional_t<sizeof(V) == 2, uint16_t, uint8_t>>>>;
#else
inline void check_alignment(const char* access, const void* address, size_t bytes) {
  if (!is_aligned(address, bytes)) {
    emulator::fault("misaligned ", access, ": ", bytes, " bytes at an address that is ",
                    reinterpret_cast<uintptr_t>(address) % bytes, " past a multiple of ", bytes);
  }
}
#endif

}  // namespace detail

/// Reads a V, a scalar or a Vector, from global or shared memory.
template <class V>
PLUGSMITH_DEVICE V load(const void* address) {
#ifdef __CUDACC__
  const detail::Word<V> word = *static_cast<const detail::Word<V>*>(address);
  return bit_cast<V>(word);
#else
  detail::check_alignment("load", address, sizeof(V));
  V value;
  memcpy(&value, address, sizeof value);
  return value;
#endif
}

/// Like `load`, for global memory that nothing writes while the kernel runs. The compiler may move it past stores.
template <class V>
PLUGSMITH_DEVICE V load_read_only(const void* address) {
#ifdef __CUDACC__
  return bit_cast<V>(__ldg(static_cast<const detail::Word<V>*>(address)));
#else
  return load<V>(address);
#endif
}

/// Reads `base[index]` as `load_read_only` does, or gives zeros for a negative index. For 8 and 16 bytes it takes a
/// test, a multiplication and a predicated load, where the compiler would spend twice that.
template <class V>
PLUGSMITH_DEVICE V gather(const V* base, int32_t index) {
#ifdef __CUDA_ARCH__
#define PLUGSMITH_GATHER(load) \
  "{.reg .pred p; .reg .b64 a; setp.ge.s32 p, %3, 0; mad.wide.s32 a, %3, %4, %2; @p " load "}"
  if constexpr (sizeof(V) >= 8) {
    Vector<uint64_t, 2> words{};
    if constexpr (sizeof(V) == 8) {
      asm volatile(PLUGSMITH_GATHER("ld.global.nc.b64 %0, [a];")
                   : "+l"(words[0]), "+l"(words[1])
                   : "l"(base), "r"(index), "n"(8));
      return bit_cast<V>(words[0]);
    } else {
      asm volatile(PLUGSMITH_GATHER("ld.global.nc.v2.b64 {%0, %1}, [a];")
                   : "+l"(words[0]), "+l"(words[1])
                   : "l"(base), "r"(index), "n"(16));
      return bit_cast<V>(words);
    }
  } else
#undef PLUGSMITH_GATHER
#endif
  {
    return index >= 0 ? load_read_only<V>(base + index) : V{};
  }
}

/// Like `load_read_only`, for data that is not needed again: it is the first to leave L2, so it displaces little.
template <class V>
PLUGSMITH_DEVICE V load_once(const void* address) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  detail::Word<V> word;
  if constexpr (sizeof(V) == 2) {
    asm volatile("ld.global.nc.L2::cache_hint.b16 %0, [%1], %2;" : "=h"(word) : "l"(address), "l"(policy));
  } else if constexpr (sizeof(V) == 4) {
    asm volatile("ld.global.nc.L2::cache_hint.b32 %0, [%1], %2;" : "=r"(word) : "l"(address), "l"(policy));
  } else {
    word = __ldcs(static_cast<const detail::Word<V>*>(address));
  }
  return bit_cast<V>(word);
#else
  return load_read_only<V>(address);
#endif
}

/// Asks for the 128 bytes of global memory around `address` to be brought into L2.
PLUGSMITH_DEVICE void prefetch([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

template <class V>
PLUGSMITH_DEVICE void store(void* address, const V& value) {
#ifdef __CUDACC__
  *static_cast<detail::Word<V>*>(address) = bit_cast<detail::Word<V>>(value);
#else
  detail::check_alignment("store", address, sizeof(V));
  memcpy(address, &value, sizeof value);
#endif
}

/// Like `store`, for global memory. It stays one instruction, where the compiler may split a `store` whose parts come
/// from a transposition.
template <class V>
PLUGSMITH_DEVICE void store_global(void* address, const V& value) {
#ifdef __CUDA_ARCH__
  __stwb(static_cast<detail::Word<V>*>(address), bit_cast<detail::Word<V>>(value));
#else
  store(address, value);
#endif
}

/// Like `store`, for global memory that the kernel does not read again: it is the first to leave the caches.
template <class V>
PLUGSMITH_DEVICE void store_once(void* address, const V& value) {
#ifdef __CUDA_ARCH__
  __stcs(static_cast<detail::Word<V>*>(address), bit_cast<detail::Word<V>>(value));
#else
  store(address, value);
#endif
}

/// The block's Launch::shared_bytes, aligned to 16. Its contents are undefined: the emulator fills it with NaNs.
template <class T>
PLUGSMITH_DEVICE T* shared_memory() {
#ifdef __CUDACC__
  extern __shared__ uint4 plugsmith_shared_memory[];
  return reinterpret_cast<T*>(plugsmith_shared_memory);
#else
  return static_cast<T*>(emulator::shared_memory());
#endif
}

}  // namespace plugsmith

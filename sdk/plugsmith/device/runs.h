// A thread's run of consecutive reals. It moves as vectors even where a row of odd length leaves it misaligned.
#pragma once

#include "plugsmith/device/memory.h"

namespace plugsmith {

/// `Count` elements as memory has them, in whole vectors of 16 bytes.
template <class T, int Count>
struct Run {
  static constexpr int kWidth = 16 / sizeof(T);
  static constexpr int kVectors = Count / kWidth;

  Vector<uint32_t, 4> vectors[kVectors];

  PLUGSMITH_DEVICE float operator[](int at) const { return element_of<T>(vectors[at / kWidth], at % kWidth); }
};

template <int Count, class T>
PLUGSMITH_DEVICE Run<T, Count> load_aligned_run(const T* address) {
  Run<T, Count> run;
  PLUGSMITH_UNROLL
  for (int vector = 0; vector < run.kVectors; ++vector) {
    run.vectors[vector] = load_read_only<Vector<uint32_t, 4>>(address + vector * run.kWidth);
  }
  return run;
}

/// How many elements `address` lies past a multiple of 16 bytes.
template <class T>
PLUGSMITH_DEVICE int misalignment_of(const T* address) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(address) % 16 / sizeof(T));
}

/// Loads the aligned vectors that cover the run, which must exist, and shifts those.
template <int Count, class T>
PLUGSMITH_DEVICE Run<T, Count> load_shifted_run(const T* address) {
  constexpr int kWords = Count * sizeof(T) / 4;
  const int bytes = misalignment_of(address) * static_cast<int>(sizeof(T));
  const auto cover = load_aligned_run<Count + Run<T, Count>::kWidth>(address - misalignment_of(address));
  uint32_t words[kWords + 4];
  PLUGSMITH_UNROLL
  for (int word = 0; word < kWords + 4; ++word) {
    words[word] = cover.vectors[word / 4][word % 4];
  }
  PLUGSMITH_UNROLL
  for (int distance = 2; distance > 0; --distance) {  // Registers have no run-time index.
    PLUGSMITH_UNROLL
    for (int word = 0; word < kWords + distance; ++word) {
      words[word] = (bytes & 4 * distance) != 0 ? words[word + distance] : words[word];
    }
  }
  Run<T, Count> run;
  PLUGSMITH_UNROLL
  for (int word = 0; word < kWords; ++word) {
    const uint64_t pair = uint64_t{words[word + 1]} << 32 | words[word];
    run.vectors[word / 4][word % 4] = static_cast<uint32_t>(pair >> (bytes % 4 * 8));
  }
  return run;
}

/// The elements from `first` on, of a read-only array of `length`. Outside that they are zeros.
template <int Count, class T, class Index>
PLUGSMITH_DEVICE Run<T, Count> load_run(const T* array, Index first, Index length) {
  constexpr int kWidth = Run<T, Count>::kWidth;
  if (first >= 0 && first + Count <= length) {
    const int skew = misalignment_of(array + first);
    if (skew == 0) {
      return load_aligned_run<Count>(array + first);
    }
    if (first >= skew && first - skew + Count + kWidth <= length) {
      return load_shifted_run<Count>(array + first);
    }
  }
  using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>;
  Run<T, Count> run{};
  PLUGSMITH_UNROLL
  for (int at = 0; at < Count; ++at) {
    const uint32_t bits = is_below(first + at, length) ? load_read_only<Bits>(array + first + at) : 0;
    run.vectors[at / kWidth][at % kWidth * sizeof(T) / 4] |= bits << (at * sizeof(T) % 4 * 8);
  }
  return run;
}

/// Writes those of the values, from `first` on, that an array of `length` has room for.
template <int Count, class T, class Index>
PLUGSMITH_DEVICE void store_run(T* array, Index first, Index length, const float (&values)[Count]) {
  constexpr int kWidth = Run<T, Count>::kWidth;
  if (first < 0 || first + Count > length || misalignment_of(array + first) != 0) {
    PLUGSMITH_UNROLL
    for (int at = 0; at < Count; ++at) {
      if (is_below(first + at, length)) {
        array[first + at] = T(values[at]);
      }
    }
    return;
  }
  PLUGSMITH_UNROLL
  for (int start = 0; start < Count; start += kWidth) {
    Vector<T, kWidth> vector;
    PLUGSMITH_UNROLL
    for (int at = 0; at < kWidth; ++at) {
      vector[at] = T(values[start + at]);
    }
    store(array + first + start, vector);
  }
}

}  // namespace plugsmith

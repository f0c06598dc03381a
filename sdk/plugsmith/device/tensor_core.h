// A warp's 16x8x16 matrix product, and the load that feeds it. All 32 lanes must make each call.
//
// A fragment is a few 8x8 matrices of 16-bit elements, one register each.
// Lane 4r + c holds row r, columns 2c and 2c + 1.
//   A, 16x16   top left, bottom left, top right, bottom right
//   B, 16x8    as its transpose: left, right
//   C, 16x8    the accumulator's floats: the same two columns of row r, then of row r + 8
// With Tf32 operands, a register holds one element in place of two, and the product is 16x8x8.
#pragma once

#include "plugsmith/device/memory.h"
#include "plugsmith/device/warp.h"

namespace plugsmith {

using FragmentA = Vector<uint32_t, 4>;
using FragmentB = Vector<uint32_t, 2>;
using FragmentC = Vector<float, 4>;

/// A float as tensor cores read it: without its low 13 bits.
struct Tf32 {
  uint32_t bits;

  PLUGSMITH_HOST_DEVICE explicit operator float() const { return bit_cast<float>(bits & 0xffffe000U); }
};

/// The arguments of one `multiply_add`.
struct Fragments {
  FragmentC& accumulator;
  const FragmentA& a;
  const FragmentB& b;
};

/// What the two loads below do, for GPUs before sm_75.
PLUGSMITH_DEVICE Vector<uint32_t, 4> load_matrices_plainly(const void* row, bool transposed) {
  const int lane = lane_index();
  Vector<uint16_t, 8> elements;
  PLUGSMITH_UNROLL
  for (int index = 0; index < 8; ++index) {
    const int column = lane % 4 * 2 + index % 2;
    const auto address = shuffle(bit_cast<uint64_t>(row), index / 2 * 8 + (transposed ? column : lane / 4));
    elements[index] = bit_cast<const uint16_t*>(address)[transposed ? lane / 4 : column];
  }
  sync_warp();
  return bit_cast<Vector<uint32_t, 4>>(elements);
}

#ifdef __CUDACC__

namespace detail {

/// The product without tensor cores. It is a call, since a kernel with dozens of copies takes ptxas many minutes.
template <class T>
__device__ __noinline__ FragmentC multiply_plainly(FragmentC accumulator, const FragmentA a, const FragmentB b) {
  const int lane = lane_index();
  PLUGSMITH_UNROLL
  for (int k = 0; k < 8; ++k) {  // Registers
    PLUGSMITH_UNROLL
    for (int index = 0; index < 4; ++index) {
      const auto left = bit_cast<Vector<T, 4 / sizeof(T)>>(shuffle(a[k / 4 * 2 + index / 2], lane / 4 * 4 + k % 4));
      const auto right = bit_cast<Vector<T, 4 / sizeof(T)>>(shuffle(b[k / 4], (lane % 4 * 2 + index % 2) * 4 + k % 4));
      float products = static_cast<float>(left[0]) * static_cast<float>(right[0]);
      if constexpr (sizeof(T) == 2) {
        products += static_cast<float>(left[1]) * static_cast<float>(right[1]);
      }
      accumulator[index] += products;
    }
  }
  return accumulator;
}

}  // namespace detail

/// Four matrices from shared memory. Lane 8m + r gives the address of row r of matrix m, aligned to 16 bytes.
PLUGSMITH_DEVICE Vector<uint32_t, 4> load_matrices(const void* row) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 750
  return load_matrices_plainly(row, false);
#else
  Vector<uint32_t, 4> matrices;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
               : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(row)))
               : "memory");
  return matrices;
#endif
}

/// The same, with each matrix transposed.
PLUGSMITH_DEVICE Vector<uint32_t, 4> load_transposed_matrices(const void* row) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 750
  return load_matrices_plainly(row, true);
#else
  Vector<uint32_t, 4> matrices;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
               : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(row)))
               : "memory");
  return matrices;
#endif
}

/// accumulator += a * b, for Half, BFloat16 or Tf32. Half takes a plain path before sm_75, the others before sm_80.
template <class T>
PLUGSMITH_DEVICE void multiply_add(FragmentC& accumulator, const FragmentA& a, const FragmentB& b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define PLUGSMITH_MMA(k, type)                                                                          \
  asm volatile("mma.sync.aligned.m16n8k" k ".row.col.f32." type "." type                                \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                   \
               : "+f"(accumulator[0]), "+f"(accumulator[1]), "+f"(accumulator[2]), "+f"(accumulator[3]) \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (std::is_same_v<T, Half>) {
    PLUGSMITH_MMA("16", "f16");
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    PLUGSMITH_MMA("16", "bf16");
  } else {
    PLUGSMITH_MMA("8", "tf32");
  }
#undef PLUGSMITH_MMA
#else
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 750
  if constexpr (std::is_same_v<T, Half>) {
    PLUGSMITH_UNROLL
    for (int half = 0; half < 2; ++half) {
      asm volatile(
          "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
          : "+f"(accumulator[0]), "+f"(accumulator[1]), "+f"(accumulator[2]), "+f"(accumulator[3])
          : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(b[half]));
    }
  } else
#endif
  {
    accumulator = detail::multiply_plainly<T>(accumulator, a, b);
  }
#endif
}

/// `multiply_add` on the Fragments that `pick` gives for 0 to Count - 1. The emulator's lanes meet only once for all.
template <class T, int Count, class Pick>
PLUGSMITH_DEVICE void multiply_add_each(const Pick& pick) {
  PLUGSMITH_UNROLL
  for (int index = 0; index < Count; ++index) {
    const Fragments own = pick(index);
    multiply_add<T>(own.accumulator, own.a, own.b);
  }
}

#else

inline Vector<uint32_t, 4> load_matrices(const void* row, emulator::Site site = emulator::Site::here(),
                                         bool transposed = false) {
  struct Offer {
    Vector<uint16_t, 8> row;
    Vector<uint16_t, 8> matrices;
  } mine{load<Vector<uint16_t, 8>>(row), {}};
  emulator::meet("matrix load", kAllLanes, site, mine, [&](const auto& offers) {
    for (int index = 0; index < 8 * kWarpSize; ++index) {
      const int lane = index / 8;
      const int first = index % 8 / 2 * 8;
      const int column = lane % 4 * 2 + index % 2;
      offers[lane]->matrices[index % 8] =
          transposed ? offers[first + column]->row[lane / 4] : offers[first + lane / 4]->row[column];
    }
  });
  return bit_cast<Vector<uint32_t, 4>>(mine.matrices);
}

inline Vector<uint32_t, 4> load_transposed_matrices(const void* row, emulator::Site site = emulator::Site::here()) {
  return load_matrices(row, site, true);
}

namespace detail {

/// Multiplies for a whole warp. `of_lane(lane)` gives each lane's Fragments.
template <class T, class OfLane>
void multiply_for_warp(const OfLane& of_lane) {
  constexpr int kWord = 4 / sizeof(T);
  constexpr int kTileK = 8 * kWord;
  float left[16][kTileK];
  float right[8][kTileK];
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const auto a = bit_cast<Vector<T, 4 * kWord>>(of_lane(lane).a);
    const auto b = bit_cast<Vector<T, 2 * kWord>>(of_lane(lane).b);
    for (int index = 0; index < 4 * kWord; ++index) {
      const int word = index / kWord;
      const int column = lane % 4 * kWord + index % kWord;
      left[lane / 4 + word % 2 * 8][column + word / 2 * (kTileK / 2)] = static_cast<float>(a[index]);
      if (word < 2) {
        right[lane / 4][column + word * (kTileK / 2)] = static_cast<float>(b[index]);
      }
    }
  }
  for (int lane = 0; lane < kWarpSize; ++lane) {
    FragmentC accumulator = of_lane(lane).accumulator;
    for (int index = 0; index < 4; ++index) {
      const float* row = left[lane / 4 + index / 2 * 8];
      const float* column = right[lane % 4 * 2 + index % 2];
      for (int k = 0; k < kTileK; k += 2) {
        accumulator[index] += row[k] * column[k] + row[k + 1] * column[k + 1];
      }
    }
    of_lane(lane).accumulator = accumulator;
  }
}

}  // namespace detail

template <class T, int Count, class Pick>
void multiply_add_each(Pick pick, emulator::Site site = emulator::Site::here()) {
  emulator::meet("matrix product", kAllLanes, site, pick, [](const auto& picks) {
    for (int index = 0; index < Count; ++index) {
      detail::multiply_for_warp<T>([&](int lane) { return (*picks[lane])(index); });
    }
  });
}

template <class T>
void multiply_add(FragmentC& accumulator, const FragmentA& a, const FragmentB& b,
                  emulator::Site site = emulator::Site::here()) {
  multiply_add_each<T, 1>([&](int /*index*/) { return Fragments{accumulator, a, b}; }, site);
}

#endif

}  // namespace plugsmith

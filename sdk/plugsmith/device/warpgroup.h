// Products of tiles in shared memory, by groups of four warps. On sm_90a they run on tensor cores, behind the threads.
// Elsewhere, and for float, they are plain arithmetic.
//
// A source file that itself includes this header is also compiled for sm_90a wherever it is for sm_90.
//
// A tile has a line of 128 bytes for each row of the left operand, or column of the right. It starts at a multiple of
// 1024 bytes, and `swizzled` orders its 16-byte pieces.
#pragma once

#include "plugsmith/device/tensor_core.h"

namespace plugsmith {

constexpr int kWarpgroupSize = 4 * kWarpSize;
constexpr int kLinePieces = 8;

using Piece = Vector<uint32_t, 4>;

/// Where a piece lies in a tile. Neither a line's 8 pieces nor the same piece of 8 lines meet in a bank.
PLUGSMITH_HOST_DEVICE constexpr int swizzled(int line, int piece) { return line * kLinePieces + (piece ^ (line & 7)); }

/// The block's shared memory, aligned for tiles.
PLUGSMITH_DEVICE Piece* shared_tiles() {
#ifdef __CUDACC__
  extern __shared__ __align__(1024) uint4 plugsmith_shared_tiles[];
  return reinterpret_cast<Piece*>(plugsmith_shared_tiles);
#else
  return shared_memory<Piece>();
#endif
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
template <class T>
constexpr bool kWarpgroupsUseTensorCores = sizeof(T) == 2;
#else
template <class T>
constexpr bool kWarpgroupsUseTensorCores = false;
#endif

/// A thread that has stored into a tile calls this before the barrier.
template <class T>
PLUGSMITH_DEVICE void publish_tile() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  if constexpr (kWarpgroupsUseTensorCores<T>) {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }
#endif
}

namespace detail {

template <class T, int Down, int Across>
PLUGSMITH_DEVICE void multiply_tiles_plainly(FragmentC (&accumulator)[Down][Across], const Piece* left,
                                             const Piece* right) {
  constexpr int kCount = sizeof(Piece) / sizeof(T);
  const int lane = static_cast<int>(threadIdx.x % kWarpSize);
  const int first_row = static_cast<int>(threadIdx.x / kWarpSize % 4) * 16 + lane / 4;
  const auto read = [](const Piece* piece, float(&values)[kCount]) {
    const auto elements = load<Vector<T, kCount>>(piece);
    PLUGSMITH_UNROLL
    for (int index = 0; index < kCount; ++index) {
      values[index] = static_cast<float>(elements[index]);
    }
  };
  PLUGSMITH_NO_UNROLL
  for (int piece = 0; piece < kLinePieces; ++piece) {
    float rows[2 * Down][kCount];
    PLUGSMITH_UNROLL
    for (int row = 0; row < 2 * Down; ++row) {
      read(left + swizzled(first_row + row / 2 * 64 + row % 2 * 8, piece), rows[row]);
    }
    PLUGSMITH_UNROLL
    for (int column = 0; column < 2 * Across; ++column) {
      float values[kCount];
      read(right + swizzled(column / 2 * 8 + lane % 4 * 2 + column % 2, piece), values);
      PLUGSMITH_UNROLL
      for (int row = 0; row < 2 * Down; ++row) {
        float sum = 0;
        PLUGSMITH_UNROLL
        for (int index = 0; index < kCount; ++index) {
          sum += rows[row][index] * values[index];
        }
        accumulator[row / 2][column / 2][row % 2 * 2 + column % 2] += sum;
      }
    }
  }
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

/// PTX's matrix descriptor: the address and the 1024 bytes between groups of 8 lines, in pieces, and the swizzle.
PLUGSMITH_DEVICE uint64_t describe_tile(const Piece* tile) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(tile)) / 16 % (1 << 14) | uint64_t{1} << 16 |
         uint64_t{64} << 32 | uint64_t{1} << 62;
}

template <class T, int Across>
PLUGSMITH_DEVICE void start_step(FragmentC (&accumulator)[Across], uint64_t left, uint64_t right) {
  static_assert(Across == 8 || Across == 16);
#define PLUGSMITH_4(n) \
  "+f"(accumulator[n][0]), "+f"(accumulator[n][1]), "+f"(accumulator[n][2]), "+f"(accumulator[n][3])
#define PLUGSMITH_16(n) PLUGSMITH_4(n), PLUGSMITH_4(n + 1), PLUGSMITH_4(n + 2), PLUGSMITH_4(n + 3)
#define PLUGSMITH_FIRST_32                                                                                             \
  "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30," \
  "%31"
#define PLUGSMITH_WGMMA(types)                                                                                      \
  if constexpr (Across == 8) {                                                                                      \
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." types " {" PLUGSMITH_FIRST_32                        \
                 "}, %32, %33, 1, 1, 1, 0, 0;"                                                                      \
                 : PLUGSMITH_16(0), PLUGSMITH_16(4)                                                                 \
                 : "l"(left), "l"(right));                                                                          \
  } else {                                                                                                          \
    asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32." types " {" PLUGSMITH_FIRST_32                       \
                 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55" \
                 ",%56,%57,%58,%59,%60,%61,%62,%63}, %64, %65, 1, 1, 1, 0, 0;"                                      \
                 : PLUGSMITH_16(0), PLUGSMITH_16(4), PLUGSMITH_16(8), PLUGSMITH_16(12)                              \
                 : "l"(left), "l"(right));                                                                          \
  }
  if constexpr (std::is_same_v<T, Half>) {
    PLUGSMITH_WGMMA("f16.f16")
  } else {
    PLUGSMITH_WGMMA("bf16.bf16")
  }
#undef PLUGSMITH_WGMMA
#undef PLUGSMITH_FIRST_32
#undef PLUGSMITH_16
#undef PLUGSMITH_4
}

/// Keeps the compiler from moving the accumulator between registers here, which would serialise the products.
template <int Down, int Across>
PLUGSMITH_DEVICE void pin(FragmentC (&accumulator)[Down][Across]) {
  PLUGSMITH_UNROLL
  for (int index = 0; index < 4 * Down * Across; ++index) {
    asm volatile("" : "+f"(accumulator[index / 4 / Across][index / 4 % Across][index % 4])::"memory");
  }
}

#endif

}  // namespace detail

/// accumulator += left * right, for 64 * Down rows and 8 * Across columns. Of each 64 rows, the group's warps have 16
/// in turn, as FragmentC. `meanwhile()` runs beside the product, and must touch neither the accumulator nor these two
/// tiles.
template <class T, int Down, int Across, class Meanwhile>
PLUGSMITH_DEVICE void multiply_tiles(FragmentC (&accumulator)[Down][Across], const Piece* left, const Piece* right,
                                     const Meanwhile& meanwhile) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  if constexpr (kWarpgroupsUseTensorCores<T>) {
    const uint64_t rows = detail::describe_tile(left);
    const uint64_t columns = detail::describe_tile(right);
    detail::pin(accumulator);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    PLUGSMITH_UNROLL
    for (int index = 0; index < kLinePieces / 2 * Down; ++index) {
      const int piece = index / Down * 2;
      detail::start_step<T>(accumulator[index % Down], rows + index % Down * 64 * kLinePieces + piece, columns + piece);
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    meanwhile();
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    detail::pin(accumulator);
  } else
#endif
  {
    detail::multiply_tiles_plainly<T>(accumulator, left, right);
    meanwhile();
  }
}

}  // namespace plugsmith

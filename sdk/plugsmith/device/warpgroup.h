// Products of tiles in shared memory, by groups of four warps. On sm_90a they run on tensor cores, behind the threads.
// Elsewhere, and for float, they are plain arithmetic. A 16-bit left operand may also be in registers, as Lines.
//
// A source file that itself includes this header is also compiled for sm_90a wherever it is for sm_90.
//
// A tile has a line of 128 bytes for each row of the left operand, or column of the right. It starts at a multiple of
// 1024 bytes, and `swizzled` orders its 16-byte pieces.
#pragma once

#include "plugsmith/device/launch.h"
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

/// Has the compiler finish these pieces or fragments here, and not where they are next used. Around a product, that
/// keeps it from moving them between registers, which would serialise the steps.
template <class Words, int Count>
PLUGSMITH_DEVICE void pin([[maybe_unused]] Words (&all)[Count]) {
#ifdef __CUDA_ARCH__
  PLUGSMITH_UNROLL
  for (Words& words : all) {
    if constexpr (std::is_array_v<Words>) {
      pin(words);
    } else if constexpr (std::is_same_v<Words, FragmentC>) {
      asm volatile("" : "+f"(words[0]), "+f"(words[1]), "+f"(words[2]), "+f"(words[3])::"memory");
    } else {
      asm volatile("" : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])::"memory");
    }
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

// The accumulator of a product with so many columns, as the first operands of an asm statement and in its text.
#define PLUGSMITH_4(n) \
  "+f"(accumulator[n][0]), "+f"(accumulator[n][1]), "+f"(accumulator[n][2]), "+f"(accumulator[n][3])
#define PLUGSMITH_SUMS_32(n) PLUGSMITH_4(n), PLUGSMITH_4(n + 1), PLUGSMITH_4(n + 2), PLUGSMITH_4(n + 3)
#define PLUGSMITH_SUMS_64(n) PLUGSMITH_SUMS_32(n), PLUGSMITH_SUMS_32(n + 4)
#define PLUGSMITH_SUMS_128(n) PLUGSMITH_SUMS_64(n), PLUGSMITH_SUMS_64(n + 8)
#define PLUGSMITH_SUMS_256(n) PLUGSMITH_SUMS_128(n), PLUGSMITH_SUMS_128(n + 16)
#define PLUGSMITH_TEXT_64                                                                                              \
  "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30," \
  "%31"
#define PLUGSMITH_TEXT_128                                                                                        \
  PLUGSMITH_TEXT_64                                                                                               \
  ","                                                                                                             \
  "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%" \
  "59,"                                                                                                           \
  "%60,%61,%62,%63"
#define PLUGSMITH_TEXT_256                                                                                        \
  PLUGSMITH_TEXT_128                                                                                              \
  ","                                                                                                             \
  "%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%" \
  "91,"                                                                                                           \
  "%92,%93,%94,%95,%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,%113,%114,%"  \
  "115,"                                                                                                          \
  "%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"
#define PLUGSMITH_WGMMA_AS(type, columns, rest, ...)                                                               \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type "." type " {" PLUGSMITH_TEXT_##columns \
               "}, " rest                                                                                          \
               : PLUGSMITH_SUMS_##columns(0)                                                                       \
               : __VA_ARGS__)
#define PLUGSMITH_WGMMA(columns, ...)                                 \
  if constexpr (8 * Across == (columns) && std::is_same_v<T, Half>) { \
    PLUGSMITH_WGMMA_AS("f16", columns, __VA_ARGS__);                  \
  } else if constexpr (8 * Across == (columns)) {                     \
    PLUGSMITH_WGMMA_AS("bf16", columns, __VA_ARGS__);                 \
  }

template <class T, int Across>
PLUGSMITH_DEVICE void start_step(FragmentC (&accumulator)[Across], uint64_t left, uint64_t right) {
  static_assert(Across == 8 || Across == 16);
  PLUGSMITH_WGMMA(64, "%32, %33, 1, 1, 1, 0, 0;", "l"(left), "l"(right))
  PLUGSMITH_WGMMA(128, "%64, %65, 1, 1, 1, 0, 0;", "l"(left), "l"(right))
}

template <class T, int Across>
PLUGSMITH_DEVICE void start_step(FragmentC (&accumulator)[Across], const FragmentA& left, uint64_t right) {
  static_assert(Across == 16 || Across == 32);
#define PLUGSMITH_OPERANDS "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right)
  PLUGSMITH_WGMMA(128, "{%64, %65, %66, %67}, %68, 1, 1, 1, 0;", PLUGSMITH_OPERANDS)
  PLUGSMITH_WGMMA(256, "{%128, %129, %130, %131}, %132, 1, 1, 1, 0;", PLUGSMITH_OPERANDS)
#undef PLUGSMITH_OPERANDS
}

#undef PLUGSMITH_WGMMA
#undef PLUGSMITH_WGMMA_AS
#undef PLUGSMITH_TEXT_256
#undef PLUGSMITH_TEXT_128
#undef PLUGSMITH_TEXT_64
#undef PLUGSMITH_SUMS_256
#undef PLUGSMITH_SUMS_128
#undef PLUGSMITH_SUMS_64
#undef PLUGSMITH_SUMS_32
#undef PLUGSMITH_4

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
    pin(accumulator);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    PLUGSMITH_UNROLL
    for (int index = 0; index < kLinePieces / 2 * Down; ++index) {
      const int piece = index / Down * 2;
      detail::start_step<T>(accumulator[index % Down], rows + index % Down * 64 * kLinePieces + piece, columns + piece);
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    meanwhile();
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin(accumulator);
  } else
#endif
  {
    detail::multiply_tiles_plainly<T>(accumulator, left, right);
    meanwhile();
  }
}

/// A warp's 16 lines of a left operand, in its registers.
struct Lines {
  FragmentA steps[kLinePieces / 2];

  /// From `pieces[turn][row]`, as they were loaded. Lane 4r + c has rows r and r + 8, and of each the pieces c and
  /// c + 4, in this order unless it `is_swapped`. Lanes with an odd r should be, if they read lines of 128 bytes: each
  /// load of eight lanes then reaches all banks.
  ///
  /// No word changes lanes, so each half of a line has the order of a transposed 4x4 matrix of words along K.
  PLUGSMITH_DEVICE static Lines of(const Piece (&pieces)[2][2], bool is_swapped) {
    Lines lines;
    PLUGSMITH_UNROLL
    for (int index = 0; index < 16; ++index) {
      const int turn = index / 8;
      const int word = index / 2 % 4;
      lines.steps[index / 4][index % 4] =
          is_swapped ? pieces[1 - turn][index % 2][word] : pieces[turn][index % 2][word];
    }
    return lines;
  }

  /// The 16-bit element that a line has at a place along K.
  PLUGSMITH_HOST_DEVICE static constexpr int element_at(int place) {
    return place / 32 * 32 + place / 2 % 4 * 8 + place / 8 % 4 * 2 + place % 2;
  }
};

/// accumulator += left * right, for each warp's own 16 rows and 8 * Across columns of 16-bit elements. `meanwhile()` is
/// as above.
template <class T, int Across, class Meanwhile>
PLUGSMITH_DEVICE void multiply_lines(FragmentC (&accumulator)[Across], Lines left, const Piece* right,
                                     const Meanwhile& meanwhile) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  const uint64_t columns = detail::describe_tile(right);
  pin(left.steps);
  pin(accumulator);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  PLUGSMITH_UNROLL
  for (int step = 0; step < kLinePieces / 2; ++step) {
    detail::start_step<T>(accumulator, left.steps[step], columns + 2 * step);
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  meanwhile();
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin(accumulator);
#else
  const int lane = static_cast<int>(threadIdx.x % kWarpSize);
  FragmentB columns[Across];
  PLUGSMITH_UNROLL
  for (int step = 0; step < kLinePieces / 2; ++step) {
    PLUGSMITH_UNROLL
    for (int index = 0; index < 2 * Across; ++index) {
      columns[index / 2][index % 2] = right[swizzled(index / 2 * 8 + lane / 4, 2 * step + index % 2)][lane % 4];
    }
    multiply_add_each<T, Across>([&](int across) {
      return Fragments{accumulator[across], left.steps[step], columns[across]};
    });
  }
  meanwhile();
#endif
}

/// Whether the device runs `kernel` as it was compiled for sm_90, the one generation with warpgroups of its own. A
/// kernel that is launched only then can be empty unless kMayHaveWarpgroups. The emulator counts as an H100 if it has
/// as much shared memory.
template <class Kernel>
bool has_warpgroups([[maybe_unused]] Kernel kernel) {
#ifdef __CUDACC__
  cudaFuncAttributes compiled{};
  return detail::status_of(cudaFuncGetAttributes(&compiled, reinterpret_cast<const void*>(kernel))).ok() &&
         compiled.ptxVersion == 90 && compiled.binaryVersion == 90;
#else
  return emulator::most_shared_bytes() >= 227 << 10;
#endif
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ != 900
constexpr bool kMayHaveWarpgroups = false;
#else
constexpr bool kMayHaveWarpgroups = true;
#endif

}  // namespace plugsmith

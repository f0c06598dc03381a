// The tile loop of generated matrix products: operands come from any function, and pass through shared memory.
//
// A panel is one operand's share of a step: Size outer indices (rows of the left operand, columns of the right) by
// kDepth. It lies in shared memory along whichever of the two is contiguous in its source.
#pragma once

#include "plugsmith/device/tensor_core.h"
#include "plugsmith/kernels/lanes.h"

namespace plugsmith {

constexpr int kTileDepth = 32;
constexpr int kRun = 8;  ///< A thread fetches this many neighbours at a time.

template <class T, int Size, bool AlongDepth>
struct Panel {
  static constexpr bool kAlongDepth = AlongDepth;
  static constexpr int kLength = AlongDepth ? kTileDepth : Size;
  static constexpr int kPitch = kLength + 16 / sizeof(T);  ///< Puts neighbouring lines in different banks
  static constexpr int kElements = (AlongDepth ? Size : kTileDepth) * kPitch;

  T* data;

  PLUGSMITH_DEVICE T* at(int outer, int depth) const {
    return data + (AlongDepth ? outer * kPitch + depth : depth * kPitch + outer);
  }

  /// Four 8x8 matrices. Each lane names the corner of matrix lane / 8.
  PLUGSMITH_DEVICE Vector<uint32_t, 4> matrices(int outer, int depth) const {
    const int row = static_cast<int>(threadIdx.x % 8);
    return AlongDepth ? load_matrices(at(outer + row, depth)) : load_transposed_matrices(at(outer, depth + row));
  }
};

/// Sums on tensor cores, for Half or BFloat16. The warps stand two high, and each has 32 columns.
template <class T, int Size>
class TensorCoreSums {
 public:
  using Operand = T;
  static constexpr int kSize = Size;
  static constexpr int kThreads = 2 * Size;
  static constexpr int kCount = Size / 2;  ///< Of one thread's sums

  /// Rows from `rows` on are not needed.
  template <class Left, class Right>
  PLUGSMITH_DEVICE void add(const Left& left, const Right& right, int rows) {
    const int matrix = static_cast<int>(threadIdx.x % kWarpSize / 8);
    PLUGSMITH_UNROLL
    for (int depth = 0; depth < kTileDepth; depth += 16) {
      const Vector<uint32_t, 4> b[] = {right.matrices(first_column() + matrix / 2 * 8, depth + matrix % 2 * 8),
                                       right.matrices(first_column() + 16 + matrix / 2 * 8, depth + matrix % 2 * 8)};
      PLUGSMITH_UNROLL
      for (int down = 0; down < kDown; ++down) {
        if (Size > 64 || first_row() + 16 * down < rows) {
          const FragmentA a = left.matrices(first_row() + 16 * down + matrix % 2 * 8, depth + matrix / 2 * 8);
          PLUGSMITH_UNROLL
          for (int across = 0; across < 4; ++across) {
            multiply_add<T>(sums_[4 * down + across], a,
                            {{b[across / 2][across % 2 * 2], b[across / 2][across % 2 * 2 + 1]}});
          }
        }
      }
    }
  }

  PLUGSMITH_DEVICE float& operator[](int index) { return sums_[index / 4][index % 4]; }
  PLUGSMITH_DEVICE static int row(int index) {
    return first_row() + index / 16 * 16 + index % 4 / 2 * 8 + static_cast<int>(threadIdx.x % kWarpSize / 4);
  }
  PLUGSMITH_DEVICE static int column(int index) {
    return first_column() + index % 16 / 4 * 8 + static_cast<int>(threadIdx.x % 4 * 2) + index % 2;
  }

 private:
  static constexpr int kDown = Size / 32;

  PLUGSMITH_DEVICE static int first_row() { return static_cast<int>(threadIdx.x / kWarpSize % 2) * (Size / 2); }
  PLUGSMITH_DEVICE static int first_column() { return static_cast<int>(threadIdx.x / kWarpSize / 2) * 32; }

  FragmentSums sums_[4 * kDown] = {};
};

/// Sums in full precision, for every other type. A thread's rows and columns are interleaved with the others'.
template <class T, int Size>
class PlainSums {
 public:
  using Operand = T;
  static constexpr int kSize = Size;
  static constexpr int kThreads = 2 * Size;
  static constexpr int kCount = Size / 2;

  template <class Left, class Right>
  PLUGSMITH_DEVICE void add(const Left& left, const Right& right, int rows) {
    if (row(0) >= rows) {
      return;
    }
    PLUGSMITH_UNROLL_BY(4)
    for (int depth = 0; depth < kTileDepth; ++depth) {
      PLUGSMITH_UNROLL
      for (int index = 0; index < kCount; ++index) {
        sums_[index] += *left.at(row(index), depth) * *right.at(column(index), depth);
      }
    }
  }

  PLUGSMITH_DEVICE T& operator[](int index) { return sums_[index]; }
  PLUGSMITH_DEVICE static int row(int index) {
    return static_cast<int>(threadIdx.x / 16) + index / kAcross * (kThreads / 16);
  }
  PLUGSMITH_DEVICE static int column(int index) { return static_cast<int>(threadIdx.x % 16) + index % kAcross * 16; }

 private:
  static constexpr int kAcross = Size / 16;

  T sums_[kCount] = {};
};

/// Holds a thread's share of a panel in registers, between reading it and storing it.
template <class Panel, class T, int Threads>
class Fetch {
 public:
  /// `read(outer, depth)` gives the kRun values that start there.
  template <class Read>
  PLUGSMITH_DEVICE void read(const Read& read) {
    PLUGSMITH_UNROLL
    for (int run = 0; run < 2; ++run) {
      const auto values = read(outer(run), depth(run));
      PLUGSMITH_UNROLL
      for (int part = 0; part < kRun / kPart; ++part) {
        parts_[run][part] = narrowed<T, kPart>(values.values + part * kPart);
      }
    }
  }

  PLUGSMITH_DEVICE void write(const Panel& panel) const {
    PLUGSMITH_UNROLL
    for (int part = 0; part < 2 * kRun / kPart; ++part) {
      const int run = part / (kRun / kPart);
      store(panel.at(outer(run), depth(run)) + part % (kRun / kPart) * kPart, parts_[run][part % (kRun / kPart)]);
    }
  }

 private:
  static constexpr int kPart = access_length(kRun, sizeof(T));

  PLUGSMITH_DEVICE static int line(int run) {
    return (static_cast<int>(threadIdx.x) + run * Threads) / (Panel::kLength / kRun);
  }
  PLUGSMITH_DEVICE static int along() { return static_cast<int>(threadIdx.x) % (Panel::kLength / kRun) * kRun; }
  PLUGSMITH_DEVICE static int outer(int run) { return Panel::kAlongDepth ? line(run) : along(); }
  PLUGSMITH_DEVICE static int depth(int run) { return Panel::kAlongDepth ? along() : line(run); }

  Vector<T, kPart> parts_[2][kRun / kPart];
};

template <class Sums, bool LeftAlongDepth, bool RightAlongDepth>
struct TileLoop {
  using T = typename Sums::Operand;
  using Left = Panel<T, Sums::kSize, LeftAlongDepth>;
  using Right = Panel<T, Sums::kSize, RightAlongDepth>;
  static constexpr size_t kSharedBytes = (Left::kElements + Right::kElements) * sizeof(T);

  /// Adds the products for depths `begin` to `end`. `read_left(first depth, outer, depth)` is as in Fetch, and gives
  /// zeros beyond its operand. The next step's operands are on their way while this one is multiplied.
  template <class Index, class ReadLeft, class ReadRight>
  PLUGSMITH_DEVICE static void run(Sums& sums, Index begin, Index end, int rows, const ReadLeft& read_left,
                                   const ReadRight& read_right) {
    const Left left{shared_memory<T>()};
    const Right right{left.data + Left::kElements};
    Fetch<Left, T, Sums::kThreads> next_left;
    Fetch<Right, T, Sums::kThreads> next_right;
    for (Index first = begin; first < end + kTileDepth; first += kTileDepth) {
      if (first < end) {
        next_left.read([&](int outer, int depth) { return read_left(first, outer, depth); });
        next_right.read([&](int outer, int depth) { return read_right(first, outer, depth); });
      }
      if (first > begin) {
        sums.add(left, right, rows);
      }
      __syncthreads();
      if (first < end) {
        next_left.write(left);
        next_right.write(right);
        __syncthreads();
      }
    }
  }
};

}  // namespace plugsmith

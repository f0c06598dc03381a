// The tile loop of generated matrix products: operands come from any function, and pass through shared memory.
//
// A panel is one operand's share of a step: Size outer indices (rows of the left operand, columns of the right) by
// kTileK. It lies in shared memory along whichever of the two is contiguous in its source.
#pragma once

#include "plugsmith/device/tensor_core.h"
#include "plugsmith/kernels/lanes.h"

namespace plugsmith {

constexpr int kTileK = 32;
constexpr int kRun = 8;  ///< A thread fetches this many neighbours at a time.

template <class T, int Size, bool AlongK>
struct Panel {
  static constexpr bool kAlongK = AlongK;
  static constexpr int kLength = AlongK ? kTileK : Size;
  /// A line's stride, which puts neighbouring lines in different banks
  static constexpr int kPitch = kLength + 16 / sizeof(T);
  static constexpr int kElements = (AlongK ? Size : kTileK) * kPitch;

  T* data;

  PLUGSMITH_DEVICE T* at(int outer, int k) const { return data + (AlongK ? outer * kPitch + k : k * kPitch + outer); }

  /// Four 8x8 matrices. Each lane names the corner of matrix lane / 8.
  PLUGSMITH_DEVICE Vector<uint32_t, 4> matrices(int outer, int k) const {
    const int row = static_cast<int>(threadIdx.x % 8);
    return AlongK ? load_matrices(at(outer + row, k)) : load_transposed_matrices(at(outer, k + row));
  }
};

/// An accumulator on tensor cores, for Half or BFloat16. The warps stand two high, and each has 32 columns.
template <class T, int Size>
class TensorCoreAccumulator {
 public:
  using Operand = T;
  static constexpr int kSize = Size;
  static constexpr int kThreads = 2 * Size;
  static constexpr int kCount = Size / 2;  ///< The elements of one thread

  /// Adds the product of two panels. Rows from `rows` on are not needed.
  template <class Left, class Right>
  PLUGSMITH_DEVICE void add(const Left& left, const Right& right, int rows) {
    const int matrix = static_cast<int>(threadIdx.x % kWarpSize / 8);
    PLUGSMITH_UNROLL
    for (int k = 0; k < kTileK; k += 16) {
      const Vector<uint32_t, 4> b[] = {right.matrices(first_column() + matrix / 2 * 8, k + matrix % 2 * 8),
                                       right.matrices(first_column() + 16 + matrix / 2 * 8, k + matrix % 2 * 8)};
      PLUGSMITH_UNROLL
      for (int down = 0; down < kDown; ++down) {
        if (Size > 64 || first_row() + 16 * down < rows) {
          const FragmentA a = left.matrices(first_row() + 16 * down + matrix % 2 * 8, k + matrix / 2 * 8);
          PLUGSMITH_UNROLL
          for (int across = 0; across < 4; ++across) {
            multiply_add<T>(elements_[4 * down + across], a,
                            {{b[across / 2][across % 2 * 2], b[across / 2][across % 2 * 2 + 1]}});
          }
        }
      }
    }
  }

  PLUGSMITH_DEVICE float& operator[](int index) { return elements_[index / 4][index % 4]; }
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

  FragmentC elements_[4 * kDown] = {};
};

/// A full-precision accumulator for all other types. A thread's rows and columns are interleaved with the others'.
template <class T, int Size>
class PlainAccumulator {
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
    for (int k = 0; k < kTileK; ++k) {
      PLUGSMITH_UNROLL
      for (int index = 0; index < kCount; ++index) {
        elements_[index] += *left.at(row(index), k) * *right.at(column(index), k);
      }
    }
  }

  PLUGSMITH_DEVICE T& operator[](int index) { return elements_[index]; }
  PLUGSMITH_DEVICE static int row(int index) {
    return static_cast<int>(threadIdx.x / 16) + index / kAcross * (kThreads / 16);
  }
  PLUGSMITH_DEVICE static int column(int index) { return static_cast<int>(threadIdx.x % 16) + index % kAcross * 16; }

 private:
  static constexpr int kAcross = Size / 16;

  T elements_[kCount] = {};
};

/// Holds a thread's share of a panel in registers, between reading it and storing it.
template <class Panel, class T, int Threads>
class Fetch {
 public:
  /// Reads the thread's share. `read(outer, k)` gives the kRun values that start there.
  template <class Read>
  PLUGSMITH_DEVICE void read(const Read& read) {
    PLUGSMITH_UNROLL
    for (int run = 0; run < 2; ++run) {
      const auto values = read(outer(run), k(run));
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
      store(panel.at(outer(run), k(run)) + part % (kRun / kPart) * kPart, parts_[run][part % (kRun / kPart)]);
    }
  }

 private:
  static constexpr int kPart = access_length(kRun, sizeof(T));

  PLUGSMITH_DEVICE static int line(int run) {
    return (static_cast<int>(threadIdx.x) + run * Threads) / (Panel::kLength / kRun);
  }
  PLUGSMITH_DEVICE static int along() { return static_cast<int>(threadIdx.x) % (Panel::kLength / kRun) * kRun; }
  PLUGSMITH_DEVICE static int outer(int run) { return Panel::kAlongK ? line(run) : along(); }
  PLUGSMITH_DEVICE static int k(int run) { return Panel::kAlongK ? along() : line(run); }

  Vector<T, kPart> parts_[2][kRun / kPart];
};

template <class Accumulator, bool LeftAlongK, bool RightAlongK>
struct TileLoop {
  using T = typename Accumulator::Operand;
  using Left = Panel<T, Accumulator::kSize, LeftAlongK>;
  using Right = Panel<T, Accumulator::kSize, RightAlongK>;
  static constexpr size_t kSharedBytes = (Left::kElements + Right::kElements) * sizeof(T);

  /// Adds the products for k from `begin` to `end`. `read_left(first k, outer, k)` is as in Fetch, and gives
  /// zeros beyond its operand. The next step's operands are on their way while this one is multiplied.
  template <class Index, class ReadLeft, class ReadRight>
  PLUGSMITH_DEVICE static void run(Accumulator& accumulator, Index begin, Index end, int rows,
                                   const ReadLeft& read_left, const ReadRight& read_right) {
    const Left left{shared_memory<T>()};
    const Right right{left.data + Left::kElements};
    Fetch<Left, T, Accumulator::kThreads> next_left;
    Fetch<Right, T, Accumulator::kThreads> next_right;
    for (Index first = begin; first < end + kTileK; first += kTileK) {
      if (first < end) {
        next_left.read([&](int outer, int k) { return read_left(first, outer, k); });
        next_right.read([&](int outer, int k) { return read_right(first, outer, k); });
      }
      if (first > begin) {
        accumulator.add(left, right, rows);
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

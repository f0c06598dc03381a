// A thread's share of a tile's accumulator, for each way of multiplying.
//
// A warp has `kBands` bands of 8 rows, by `kAcross` times 8 columns. `add` takes a stage of weights and one of samples,
// both tiles as in device/warpgroup.h, and finds a good moment for other work.
#pragma once

#include "plugsmith/device/math.h"
#include "plugsmith/device/warpgroup.h"

namespace plugsmith::deform_conv {

/// A block's share of the output: outputs by pixels. `Resident` blocks should fit on a multiprocessor.
template <int Rows, int Columns, int Threads, int Resident>
struct Tiling {
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  static constexpr int kThreads = Threads;
  static constexpr int kResident = Resident;
};

template <int Down, int Across>
class WarpFragments {
 public:
  static constexpr int kBands = 2 * Down;
  static constexpr int kAcross = Across;

  /// The two elements in row lane / 4 of the band, at column 2 * (lane % 4) and the next.
  PLUGSMITH_DEVICE Vector<float, 2> pair(int band, int across) const {
    return {{elements_[band / 2][across][band % 2 * 2], elements_[band / 2][across][band % 2 * 2 + 1]}};
  }

 protected:
  PLUGSMITH_DEVICE WarpFragments() {
    PLUGSMITH_UNROLL
    for (int index = 0; index < 4 * Down * Across; ++index) {
      elements_[index / 4 / Across][index / 4 % Across][index % 4] = 0;
    }
  }

  PLUGSMITH_DEVICE int warp() const { return warp_; }

  int warp_ = uniform_warp_index();
  FragmentC elements_[Down][Across];
};

template <class T, class Tiling, int High = lesser(Tiling::kThreads / kWarpgroupSize, Tiling::kRows / 64),
          int Wide = Tiling::kThreads / kWarpgroupSize / High>
class WarpgroupAccumulator : public WarpFragments<Tiling::kRows / High / 64, Tiling::kColumns / Wide / 8> {
 public:
  PLUGSMITH_DEVICE int first_row(int band) const {
    return group_row() + band / 2 * 64 + this->warp() % 4 * 16 + band % 2 * 8;
  }
  PLUGSMITH_DEVICE int first_column() const { return this->warp() / 4 / High % Wide * (Tiling::kColumns / Wide); }

  template <class Meanwhile>
  PLUGSMITH_DEVICE void add(const Piece* weights, const Piece* samples, const Meanwhile& meanwhile) {
    multiply_tiles<T>(this->elements_, weights + group_row() * kLinePieces, samples + first_column() * kLinePieces,
                      meanwhile);
  }

 private:
  PLUGSMITH_DEVICE int group_row() const { return this->warp() / 4 % High * (Tiling::kRows / High); }
};

/// The warps stand two wide.
template <class T, class Tiling, int High = Tiling::kThreads / kWarpSize / 2, int Down = Tiling::kRows / High / 16,
          int Across = Tiling::kColumns / 16>
class WarpAccumulator : public WarpFragments<Down, Across> {
 public:
  PLUGSMITH_DEVICE int first_row(int band) const { return this->warp() % High * 16 * Down + 8 * band; }
  PLUGSMITH_DEVICE int first_column() const { return this->warp() / High * 8 * Across; }

  /// Warps w and w + 4 share a tensor core, so one multiplies while the other does the rest.
  template <class Meanwhile>
  PLUGSMITH_DEVICE void add(const Piece* weights, const Piece* samples, const Meanwhile& meanwhile) {
    const bool late = Tiling::kThreads > kWarpgroupSize && this->warp() >= 4;
    if (late) {
      meanwhile();
    }
    if constexpr (std::is_same_v<T, float>) {
      add_floats(weights, samples);
    } else {
      PLUGSMITH_UNROLL
      for (int piece = 0; piece < kLinePieces; piece += 2) {
        multiply<T>(this->elements_, operands(weights, samples, piece));
      }
    }
    if (!late) {
      meanwhile();
    }
  }

 private:
  /// The fragments of two pieces along K.
  struct Operands {
    FragmentA left[Down];
    FragmentB right[Across];
  };

  PLUGSMITH_DEVICE Operands operands(const Piece* weights, const Piece* samples, int piece) const {
    const int lane = static_cast<int>(threadIdx.x % kWarpSize);
    Operands own;
    PLUGSMITH_UNROLL
    for (int down = 0; down < Down; ++down) {
      own.left[down] =
          load_matrices(weights + swizzled(lane % 16, piece + lane / 16) + first_row(2 * down) * kLinePieces);
    }
    PLUGSMITH_UNROLL
    for (int across = 0; across < Across; across += 2) {
      const auto both = load_matrices(samples + swizzled(lane / 16 * 8 + lane % 8, piece + lane / 8 % 2) +
                                      (first_column() + 8 * across) * kLinePieces);
      own.right[across] = {{both[0], both[1]}};
      own.right[across + 1] = {{both[2], both[3]}};
    }
    return own;
  }

  template <class Element>
  PLUGSMITH_DEVICE static void multiply(FragmentC (&accumulator)[Down][Across], const Operands& a, const Operands& b) {
    multiply_add_each<Element, Down * Across>([&](int index) {
      return Fragments{accumulator[index % Down][index / Down], a.left[index % Down], b.right[index / Down]};
    });
  }

  template <class Element>
  PLUGSMITH_DEVICE static void multiply(FragmentC (&accumulator)[Down][Across], const Operands& both) {
    multiply<Element>(accumulator, both, both);
  }

  /// A float is a Tf32 and a remainder, so three products keep 20 bits of each term. Tensor cores truncate their sums,
  /// which over a long K would cost more than that, so a stage is summed by itself and then added outside them.
  PLUGSMITH_DEVICE void add_floats(const Piece* weights, const Piece* samples) {
    const auto remainder = [](uint32_t& word) {
      word = bit_cast<uint32_t>(bit_cast<float>(word) - static_cast<float>(Tf32{word}));
    };
    FragmentC stage[Down][Across] = {};
    PLUGSMITH_NO_UNROLL
    for (int piece = 0; piece < kLinePieces; piece += 2) {
      const Operands high = operands(weights, samples, piece);
      Operands low = high;
      PLUGSMITH_UNROLL
      for (int word = 0; word < 4 * Down + 2 * Across; ++word) {
        remainder(word < 4 * Down ? low.left[word / 4][word % 4] : low.right[(word - 4 * Down) / 2][word % 2]);
      }
      multiply<Tf32>(stage, high);
      multiply<Tf32>(stage, low, high);
      multiply<Tf32>(stage, high, low);
    }
    PLUGSMITH_UNROLL
    for (int index = 0; index < 4 * Down * Across; ++index) {
      this->elements_[index / 4 / Across][index / 4 % Across][index % 4] +=
          stage[index / 4 / Across][index / 4 % Across][index % 4];
    }
  }
};

/// The best that the GPU has. Warpgroups are also the plain path, and what the emulator is quickest at.
struct BestAccumulator {
#ifdef __CUDA_ARCH__
  template <class T>
  static constexpr bool kByWarps =
      !kWarpgroupsUseTensorCores<T> && __CUDA_ARCH__ >= (std::is_same_v<T, Half> ? 750 : 800);
#else
  template <class T>
  static constexpr bool kByWarps = false;
#endif
};

template <class T, class Tiling, class Choice>
using Accumulator =
    std::conditional_t<Choice::template kByWarps<T>, WarpAccumulator<T, Tiling>, WarpgroupAccumulator<T, Tiling>>;

}  // namespace plugsmith::deform_conv

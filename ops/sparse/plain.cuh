// Convolution without tensor cores, for float32. A block takes a tile of sites through the taps that any of them has.
#pragma once

#include "plugsmith/device/memory.h"
#include "plugsmith/device/warp.h"
#include "plugsmith/kernels/chain.h"
#include "sparse/epilogue.cuh"

namespace plugsmith::sparse {

/// A thread sums kSites sites by kChannels channels, each interleaved with those of the other threads.
template <int Width>
struct PlainTiling {
  static constexpr int kThreads = 128;
  static constexpr int kTileK = 16;
  static constexpr int kPitch = kTileK + 4;
  static constexpr int kSites = 4;
  static constexpr int kChannels = Width == 16 ? 4 : 8;
  static constexpr int kAcross = Width / kChannels;
  static constexpr int kDown = kThreads / kAcross;
  static constexpr int kHeight = kDown * kSites;
  static constexpr int kWidth = Width;
  static constexpr int kLines = kHeight + Width;  ///< The lines of a panel: the sites', and then the output channels'
  static constexpr int kLinesAtOnce = kThreads / (kTileK / 4);
  static constexpr int kTurns = divide_up(kLines, kLinesAtOnce);
};

template <class T>
class PlainProduct {
 public:
  PLUGSMITH_DEVICE PlainProduct(const Convolution& problem, int32_t first_row, int32_t count, int first_channel)
      : problem_(problem), first_row_(first_row), count_(count), first_channel_(first_channel) {}

  /// Adds up to 32 taps. The next step's operands are on their way while this one is multiplied.
  PLUGSMITH_DEVICE void add_taps(int first_tap, bool in_vectors) {
    bool has_panel = false;
    int k = 0;
    for (uint32_t taps = find_taps(first_tap); taps != 0 || has_panel;) {
      Four next[T::kTurns];
      if (taps != 0) {
        fetch(next, first_tap + lowest_bit(taps), k, in_vectors);
      }
      if (has_panel) {
        multiply();
      }
      __syncthreads();
      has_panel = taps != 0;
      PLUGSMITH_UNROLL
      for (int turn = 0; turn < T::kTurns; ++turn) {
        if (has_panel && line(turn) < T::kLines) {
          store(shared_memory<float>() + line(turn) * T::kPitch + threadIdx.x % 4 * 4, next[turn]);
        }
      }
      __syncthreads();
      k = k + T::kTileK < problem_.channels ? k + T::kTileK : 0;
      taps &= k == 0 ? taps - 1 : taps;
    }
  }

  PLUGSMITH_DEVICE void finish() const {
    PLUGSMITH_UNROLL
    for (int index = 0; index < T::kSites * T::kChannels; ++index) {
      const int32_t row = first_row_ + site(index / T::kChannels);
      const int own = first_channel_ + channel(index % T::kChannels);
      if (row < count_ && own < problem_.outputs) {
        finish_element<float>(problem_, row, own, sums_[index / T::kChannels][index % T::kChannels]);
      }
    }
  }

 private:
  using Four = Vector<float, 4>;

  PLUGSMITH_DEVICE static int line(int turn) { return turn * T::kLinesAtOnce + static_cast<int>(threadIdx.x / 4); }
  PLUGSMITH_DEVICE static int site(int index) { return index * T::kDown + static_cast<int>(threadIdx.x / T::kAcross); }
  PLUGSMITH_DEVICE static int channel(int index) {
    return index * T::kAcross + static_cast<int>(threadIdx.x % T::kAcross);
  }

  /// The row that a site reads at a tap, or -1 if there is none.
  PLUGSMITH_DEVICE int32_t source_of(int tap, int site) const {
    const int32_t source = first_row_ + site < count_ ? problem_.map[tap * problem_.rows + first_row_ + site] : -1;
    return is_below(source, problem_.feature_rows) ? source : -1;
  }

  PLUGSMITH_DEVICE uint32_t find_taps(int first) const {
    uint32_t taps = 0;
    for (int item = static_cast<int>(threadIdx.x); item < lesser(problem_.taps - first, 32) * T::kHeight;
         item += T::kThreads) {
      taps |= source_of(first + item / T::kHeight, item % T::kHeight) >= 0 ? 1U << item / T::kHeight : 0;
    }
    uint32_t* found = shared_memory<uint32_t>();
    taps = warp_or(taps);
    if (threadIdx.x % kWarpSize == 0) {
      found[threadIdx.x / kWarpSize] = taps;
    }
    __syncthreads();
    for (int warp = 0; warp < T::kThreads / kWarpSize; ++warp) {
      taps |= found[warp];
    }
    __syncthreads();
    return taps;
  }

  PLUGSMITH_DEVICE void fetch(Four (&next)[T::kTurns], int tap, int k, bool in_vectors) const {
    const int first = k + static_cast<int>(threadIdx.x % 4 * 4);
    PLUGSMITH_UNROLL
    for (int turn = 0; turn < T::kTurns; ++turn) {
      const bool is_site = turn < T::kHeight / T::kLinesAtOnce;
      const int output = first_channel_ + line(turn) - T::kHeight;
      const int64_t row = is_site                     ? source_of(tap, line(turn))
                          : output < problem_.outputs ? int64_t{output} * problem_.taps + tap
                                                      : -1;
      const float* values =
          static_cast<const float*>(is_site ? problem_.features : problem_.weights) + row * problem_.channels + first;
      if (in_vectors) {
        next[turn] = row >= 0 && first < problem_.channels ? load_read_only<Four>(values) : Four{};
      } else {
        PLUGSMITH_UNROLL
        for (int index = 0; index < 4; ++index) {
          next[turn][index] = row >= 0 && first + index < problem_.channels ? values[index] : 0;
        }
      }
    }
  }

  PLUGSMITH_DEVICE void multiply() {
    PLUGSMITH_UNROLL
    for (int k = 0; k < T::kTileK; k += 4) {
      const float* panel = shared_memory<float>() + k;
      Four features[T::kSites];
      PLUGSMITH_UNROLL
      for (int index = 0; index < T::kSites; ++index) {
        features[index] = load<Four>(panel + site(index) * T::kPitch);
      }
      PLUGSMITH_UNROLL
      for (int across = 0; across < T::kChannels; ++across) {
        const auto weights = load<Four>(panel + (T::kHeight + channel(across)) * T::kPitch);
        PLUGSMITH_UNROLL
        for (int index = 0; index < 4 * T::kSites; ++index) {
          sums_[index / 4][across] += features[index / 4][index % 4] * weights[index % 4];
        }
      }
    }
  }

  const Convolution& problem_;
  int32_t first_row_;
  int32_t count_;
  int first_channel_;
  float sums_[T::kSites][T::kChannels] = {};
};

template <class T>
__global__ void __launch_bounds__(T::kThreads) plain_kernel(const Convolution problem, bool in_vectors) {
  pdl_wait_and_trigger();
  const int32_t count = rows_in_use(*problem.count, problem.rows);
  for (auto row = static_cast<int32_t>(blockIdx.x) * T::kHeight; row < count; row += gridDim.x * T::kHeight) {
    PlainProduct<T> product(problem, row, count, static_cast<int>(blockIdx.y) * T::kWidth);
    for (int tap = 0; tap < problem.taps; tap += 32) {
      product.add_taps(tap, in_vectors);
    }
    product.finish();
  }
}

template <int Width>
Status launch_plain(const Convolution& problem) {
  using T = PlainTiling<Width>;
  const dim3 grid(lesser<int64_t>(divide_up(problem.rows, T::kHeight), resident_blocks(T::kThreads)),
                  divide_up(problem.outputs, Width));
  const bool in_vectors = problem.channels % 4 == 0 && are_aligned(problem.features, problem.weights);
  return launch(plain_kernel<T>, {grid, T::kThreads, T::kLines * T::kPitch * sizeof(float), problem.stream, true},
                problem, in_vectors);
}

}  // namespace plugsmith::sparse

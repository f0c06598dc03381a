// Float16 convolution in which both operands go straight from global memory to the tensor cores' registers.
//
// The weights are the left operand, so sites come in groups of 8, and a lane's part of a row needs no rearranging.
// Warps never wait for each other while they multiply. Neighbouring taps read the same rows, which L1 then has.
#pragma once

#include "plugsmith/device/tensor_core.h"
#include "plugsmith/kernels/chain.h"
#include "sparse/epilogue.cuh"

namespace plugsmith::sparse {

constexpr int kGroup = 8;

/// A warp sums Tiles * 16 channels of up to Groups * 8 sites, AtOnce taps at a time. Splits warps form a
/// team, which shares the taps. A block has Teams of those, and a multiprocessor has Blocks.
template <int Chunk, int Tiles, int Groups, int AtOnce, int Splits, int Teams, int Blocks>
struct Tiling {
  static constexpr int kChunk = Chunk;
  static constexpr int kTiles = Tiles;
  static constexpr int kGroups = Groups;
  static constexpr int kAtOnce = AtOnce;
  static constexpr int kSplits = Splits;
  static constexpr int kTeams = Teams;
  static constexpr int kBlocks = Blocks;

  static constexpr int kThreads = Teams * Splits * kWarpSize;
  static constexpr int kSteps = Chunk / kTile;
  static constexpr int kWidth = Tiles * kTile;
  static constexpr int kPitch = kWidth + 4;
  static constexpr int kBatch = divide_up(27, Splits);  ///< A warp looks up this many taps at a time.
  static constexpr int kQuads = divide_up(Groups, 4);
  static constexpr int kEntryWords = kQuads * kWarpSize + 4;
  static constexpr int kWarpWords = greater(kBatch * kEntryWords, Groups* kGroup* kPitch);
};

/// The rows that one team takes.
struct Share {
  int32_t begin;
  int32_t end;
};

/// A warp's shared memory first has a list of the taps that any of its sites has, and in the end its sums.
template <class T>
class WarpProduct {
 public:
  PLUGSMITH_DEVICE WarpProduct(const Convolution& problem, int32_t* shared) : problem_(problem), shared_(shared) {}

  /// Adds up to kBatch taps, `first` and each kSplits-th after it.
  PLUGSMITH_DEVICE void add_taps(const Share& share, int column, int first) {
    if (const int entries = list_taps(share, column, first); entries > 0) {
      add_entries<T::kGroups>(entries, share.end - share.begin);
    }
    sync_warp();
  }

  /// Stores the accumulators in shared memory, as [site, kPitch].
  PLUGSMITH_DEVICE void spill() const {
    const int lane = fresh_lane();
    int32_t* own = shared_ + lane % 4 * 2 * T::kPitch + lane / 4 * 2;
    PLUGSMITH_UNROLL
    for (int group = 0; group < T::kGroups; ++group) {
      PLUGSMITH_UNROLL
      for (int piece = 0; piece < 2 * T::kTiles; ++piece) {
        const FragmentC& sums = accumulators_[group][piece / 2];
        store(own + (group * kGroup + piece % 2) * T::kPitch + piece / 2 * kTile,
              Vector<float, 2>{{sums[piece % 2], sums[2 + piece % 2]}});
      }
    }
  }

 private:
  using Quarter = Vector<FragmentB, T::kSteps>;

  PLUGSMITH_DEVICE static int fresh_lane() { return static_cast<int>(opaque(threadIdx.x) % kWarpSize); }
  PLUGSMITH_DEVICE int chunks() const { return T::kSteps == 1 ? 1 : problem_.channels / T::kChunk; }

  /// An entry says where a tap's operands start: each site's row in quarters of a chunk or else -1, and in its last
  /// word the weights, in pieces. Gives how many entries there are.
  PLUGSMITH_DEVICE int list_taps(const Share& share, int column, int first) {
    const int lane = fresh_lane();
    const int turns = divide_up(problem_.taps - first, T::kSplits);
    int32_t sources[T::kBatch][T::kQuads];
    uint32_t taps = 0;
    PLUGSMITH_UNROLL
    for (int quad = 0; quad < T::kQuads; ++quad) {  // Clamped, not skipped: what is read twice is never stored.
      const int32_t* own =
          problem_.map + (first * problem_.rows + lesser(share.begin + quad * kWarpSize + lane, share.end - 1));
      PLUGSMITH_UNROLL
      for (int turn = 0; turn < T::kBatch; ++turn) {
        sources[turn][quad] = own[lesser(turn, turns - 1) * T::kSplits * problem_.rows];
        taps |= is_below(sources[turn][quad], problem_.feature_rows) ? 1U << turn : 0;
      }
    }
    taps = warp_or(taps) & ((1U << lesser(turns, T::kBatch)) - 1);
    int32_t* own = shared_ + lane % kGroup * 4 + lane / kGroup;
    PLUGSMITH_UNROLL
    for (int turn = 0; turn < T::kBatch; ++turn) {  // An entry that no site needs is overwritten by the next.
      PLUGSMITH_UNROLL
      for (int quad = 0; quad < T::kQuads; ++quad) {
        const int32_t source = sources[turn][quad];
        own[quad * kWarpSize] = is_below(source, problem_.feature_rows) ? source * 4 * chunks() : -1;
      }
      own += (taps >> turn & 1) * T::kEntryWords;
    }
    if ((taps >> lane & 1) != 0) {
      shared_[(count_bits(taps & ((1U << lane) - 1)) + 1) * T::kEntryWords - 1] =
          (first + lane * T::kSplits) * chunks() * T::kSteps * problem_.packing().tiles() + column * T::kTiles;
    }
    sync_warp();
    return count_bits(taps);
  }

  /// Accumulates the listed taps. Each number of groups has a loop of its own, which has no tests in it.
  template <int Groups>
  PLUGSMITH_DEVICE void add_entries(int entries, int sites) {
    if constexpr (Groups > 1) {
      if (sites <= (Groups - 1) * kGroup) {
        return add_entries<Groups - 1>(entries, sites);
      }
    }
    const int lane = fresh_lane();
    const Quarter* features = static_cast<const Quarter*>(problem_.features) + lane % 4;
    const FragmentA* weights = static_cast<const FragmentA*>(problem_.weights) + lane;
    const int step_size = problem_.packing().tiles() * kWarpSize;
    PLUGSMITH_NO_UNROLL
    for (int chunk = 0; chunk < chunks(); ++chunk, features += 4, weights += T::kSteps * step_size) {
      int done = 0;
      PLUGSMITH_NO_UNROLL
      for (; done + T::kAtOnce <= entries; done += T::kAtOnce) {
        multiply<Groups, T::kAtOnce>(shared_ + done * T::kEntryWords, lane, features, weights, step_size);
      }
      PLUGSMITH_NO_UNROLL
      for (; T::kAtOnce > 1 && done < entries; ++done) {
        multiply<Groups, 1>(shared_ + done * T::kEntryWords, lane, features, weights, step_size);
      }
    }
  }

  /// One chunk of channels for some entries. All loads come first, so that they overlap.
  template <int Groups, int Entries>
  PLUGSMITH_DEVICE void multiply(const int32_t* entry, int lane, const Quarter* features, const FragmentA* weights,
                                 int step_size) {
    FragmentA left[Entries * T::kSteps][T::kTiles];
    Quarter right[Entries][Groups];
    PLUGSMITH_UNROLL
    for (int index = 0; index < Entries; ++index, entry += T::kEntryWords) {
      Vector<int32_t, 4> rows{};
      PLUGSMITH_UNROLL
      for (int group = 0; group < Groups; ++group) {
        rows = group % 4 == 0 ? load<Vector<int32_t, 4>>(entry + group / 4 * kWarpSize + lane / 4 * 4) : rows;
        right[index][group] = gather(features, rows[group % 4]);
      }
      const FragmentA* pieces =
          advance<const FragmentA, uint32_t>(weights, entry[T::kEntryWords - 1], kPieceSize * sizeof(Half));
      PLUGSMITH_UNROLL
      for (int piece = 0; piece < T::kSteps * T::kTiles; ++piece) {
        left[index * T::kSteps + piece / T::kTiles][piece % T::kTiles] =
            load_read_only<FragmentA>(pieces + piece / T::kTiles * step_size + piece % T::kTiles * kWarpSize);
      }
    }
    multiply_add_each<Half, Entries * T::kSteps * T::kTiles * Groups>([&](int index) {
      const int group = index % Groups;
      const int tile = index / Groups % T::kTiles;
      const int step = index / Groups / T::kTiles;
      return Fragments{accumulators_[group][tile], left[step][tile], right[step / T::kSteps][group][step % T::kSteps]};
    });
  }

  const Convolution& problem_;
  int32_t* shared_;
  FragmentC accumulators_[T::kGroups][T::kTiles] = {};
};

/// A team adds up what its warps have spilt, and stores 8 channels a thread.
template <class T>
PLUGSMITH_DEVICE void finish_vectors(const Convolution& problem, const Share& share, int column, const float* spilt) {
  using Halves = Vector<Half, 8>;
  constexpr int kAcross = T::kWidth / 8;
  constexpr int kDown = T::kSplits * kWarpSize / kAcross;
  constexpr int kTurns = divide_up(T::kGroups * kGroup, kDown);
  const int member = static_cast<int>(opaque(threadIdx.x) % (T::kSplits * kWarpSize));
  const int channel = column * T::kWidth + member % kAcross * 8;
  if (channel >= problem.outputs) {
    return;
  }
  const auto offset_of = [&](int site) {
    return share.begin + site < share.end ? int64_t{share.begin + site} * problem.outputs + channel : -1;
  };
  Halves residuals[kTurns];
  PLUGSMITH_UNROLL
  for (int turn = 0; turn < kTurns; ++turn) {
    const int64_t offset = offset_of(turn * kDown + member / kAcross);
    residuals[turn] = problem.residual != nullptr && offset >= 0
                          ? load<Halves>(static_cast<const Half*>(problem.residual) + offset)
                          : Halves{};
  }
  Vector<float, 4> affine[4];
  PLUGSMITH_UNROLL
  for (int part = 0; part < 4; ++part) {
    affine[part] = load<Vector<float, 4>>(problem.affine + part / 2 * problem.outputs + channel + part % 2 * 4);
  }
  PLUGSMITH_UNROLL
  for (int turn = 0; turn < kTurns; ++turn) {
    const int site = turn * kDown + member / kAcross;
    if (const int64_t offset = offset_of(site); offset >= 0) {
      float sums[8] = {};
      PLUGSMITH_UNROLL
      for (int part = 0; part < 2 * T::kSplits; ++part) {
        const auto four = load<Vector<float, 4>>(spilt + part / 2 * T::kWarpWords + site * T::kPitch +
                                                 member % kAcross * 8 + part % 2 * 4);
        PLUGSMITH_UNROLL
        for (int index = 0; index < 4; ++index) {
          sums[part % 2 * 4 + index] += four[index];
        }
      }
      Halves results;
      PLUGSMITH_UNROLL
      for (int index = 0; index < 8; ++index) {
        results[index] =
            Half(rectify(problem, sums[index] * affine[index / 4][index % 4] + affine[2 + index / 4][index % 4] +
                                      static_cast<float>(residuals[turn][index])));
      }
      store(static_cast<Half*>(problem.output) + offset, results);
    }
  }
}

/// The same for any number of channels, at any address.
template <class T>
PLUGSMITH_DEVICE void finish_elements(const Convolution& problem, const Share& share, int column, const float* spilt) {
  constexpr int kTeam = T::kSplits * kWarpSize;
  PLUGSMITH_NO_UNROLL
  for (int item = static_cast<int>(opaque(threadIdx.x) % kTeam); item < T::kGroups * kGroup * T::kWidth;
       item += kTeam) {
    const int site = item / T::kWidth;
    const int32_t row = share.begin + site;
    const int channel = column * T::kWidth + item % T::kWidth;
    if (row < share.end && channel < problem.outputs) {
      float sum = 0;
      for (int split = 0; split < T::kSplits; ++split) {
        sum += spilt[split * T::kWarpWords + site * T::kPitch + item % T::kWidth];
      }
      finish_element<Half>(problem, row, channel, sum);
    }
  }
}

template <class T>
PLUGSMITH_DEVICE void sync_team() {
  if constexpr (T::kSplits > 1) {
    __syncthreads();
  } else {
    sync_warp();
  }
}

template <class T>
__global__ void __launch_bounds__(T::kThreads, T::kBlocks) direct_kernel(const Convolution problem, bool in_vectors) {
  // All warps reach each weight at about the same time, so all would wait if it came from memory only then.
  const auto weight_lines = static_cast<uint32_t>(problem.packing().size() / 64);
  for (uint32_t line = threadIdx.x * gridDim.x + blockIdx.x; line < weight_lines; line += gridDim.x * T::kThreads) {
    prefetch(static_cast<const Half*>(problem.weights) + int64_t{line} * 64);
  }
  prefetch(problem.affine + threadIdx.x * 32 % (2 * problem.outputs));
  pdl_wait_and_trigger();

  // Only now is the count known. The sites are dealt out so that every team has about as many, in each of the rounds.
  const int32_t count = rows_in_use(*problem.count, problem.rows);
  const int groups = divide_up(count, kGroup);
  const int columns = problem.packing().tiles() / T::kTiles;
  const int teams = static_cast<int>(gridDim.x) * T::kTeams;
  const int rounds = divide_up(divide_up(groups, T::kGroups) * columns, teams);
  const int shares = lesser(groups, rounds * teams / columns);
  const int warp = uniform_warp_index();
  int32_t* shared = shared_memory<int32_t>() + warp * T::kWarpWords;
  for (int round = 0; round < rounds; ++round) {
    const int task = round * teams + static_cast<int>(blockIdx.x) * T::kTeams + warp / T::kSplits;
    const int number = task / columns;
    const int column = task % columns;
    const auto start = [&](int own) { return (own * (groups / shares) + lesser(own, groups % shares)) * kGroup; };
    const Share share{start(number), lesser(start(number + 1), count)};
    WarpProduct<T> product(problem, shared);
    PLUGSMITH_NO_UNROLL
    for (int tap = warp % T::kSplits; tap < problem.taps && share.begin < share.end; tap += T::kBatch * T::kSplits) {
      product.add_taps(share, column, tap);
    }
    product.spill();
    sync_team<T>();
    const auto* spilt = reinterpret_cast<const float*>(shared - warp % T::kSplits * T::kWarpWords);
    in_vectors ? finish_vectors<T>(problem, share, column, spilt) : finish_elements<T>(problem, share, column, spilt);
    sync_team<T>();
  }
}

/// The weights are packed, and the features have whole chunks.
template <class T>
Status launch_direct(const Convolution& problem) {
  const int64_t tasks = int64_t{divide_up(problem.rows, kGroup)} * (problem.packing().tiles() / T::kTiles);
  const Grid grid{lesser<int64_t>(divide_up(tasks, T::kTeams), device_limits().multiprocessors * T::kBlocks),
                  T::kThreads, T::kTeams * T::kSplits * T::kWarpWords * sizeof(int32_t)};
  const bool in_vectors = problem.outputs % 8 == 0 && problem.activation != Activation::kSigmoid &&
                          are_aligned(problem.output, problem.residual, problem.affine);
  return launch_with_pdl(direct_kernel<T>, grid, problem.stream, problem, in_vectors);
}

}  // namespace plugsmith::sparse

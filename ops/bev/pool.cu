// Pooling: weighted sums of feature rows over intervals, whose lengths run from one point to thousands.
//
// A block takes intervals from all over the list, because the long ones lie together, near the cameras. It cuts them
// into bundles of a few points, and gives each of its teams the same number of bundles, wherever the intervals end. A
// team has a thread for each packet of a row, in one warp. Each warp resolves its own teams' indices, so some do that
// while others sum. Sums that cross teams are joined in a fixed order, without atomics.
#include "bev/clear.cuh"
#include "plugsmith/kernels/chain.h"
#include "plugsmith/variants.h"

namespace plugsmith::bev {
namespace {

constexpr int kBundle = 4;  // Points of one interval, whose rows are loaded together
constexpr int kSumThreads = 512;
constexpr int kBlocksPerMultiprocessor = 2;
constexpr int kMostIntervals = 256;  // Of a block; a power of two
constexpr int kSumWarps = kSumThreads / kWarpSize;
constexpr int32_t kNone = -1;
constexpr int32_t kOutside = -2;  // A cell whose sum is dropped

/// How a launch divides the work.
struct Layout {
  const void* features;
  int32_t packets;       ///< The packets of a row
  Radix<int32_t> lanes;  ///< The threads of a team
  int32_t warp_teams;
  Radix<int32_t> steps;  ///< How many bundles of each team a stage has
  int32_t intervals;     ///< The intervals of a block
  bool stores_packets;
};

/// A warp's next bundles, with their indices resolved. Bundle `step` of a team is at `step * warp_teams + team`.
struct Stage {
  Vector<int32_t, kBundle> rows[kWarpSize];  ///< The points' rows, as offsets in packets. kNone adds nothing.
  Vector<float, kBundle> weights[kWarpSize];
  int32_t cells[kWarpSize];  ///< A bundle's cell, or kNone unless it ends an interval
};

/// A sum for each thread, laid out so that neighbours differ in their banks.
struct Sums {
  float elements[kPacketBytes / 2][kSumThreads];

  template <int N>
  PLUGSMITH_DEVICE void set(int thread, const Vector<float, N>& sum) {
    for (int index = 0; index < N; ++index) {
      elements[index][thread] = sum[index];
    }
  }

  template <int N>
  PLUGSMITH_DEVICE void add_to(Vector<float, N>& sum, int thread) const {
    for (int index = 0; index < N; ++index) {
      sum[index] += elements[index][thread];
    }
  }
};

struct Shared {
  int64_t ends[kMostIntervals];  ///< How many bundles the block's intervals have, up to and with each
  int64_t warp_totals[kSumThreads / kWarpSize];
  int32_t starts[kMostIntervals];
  int32_t lengths[kMostIntervals];
  bool ended_any[kSumThreads];
  Sums heads;  ///< Of the first interval that a team ends, which earlier teams may have begun
  union {
    Stage stages[kSumWarps];
    Sums tails;  ///< After the last interval that a team has ended
  };
};

PLUGSMITH_DEVICE int32_t ranked_cell(const Pooling& problem, int64_t rank) {
  return is_below(rank, problem.cells()) ? static_cast<int32_t>(rank) : kOutside;
}

PLUGSMITH_DEVICE int32_t placed_cell(const Pooling& problem, int64_t point) {
  const int64_t at[] = {problem.places.integer(4 * point + 3), problem.places.integer(4 * point + 2),
                        problem.places.integer(4 * point), problem.places.integer(4 * point + 1)};
  int64_t cell = 0;
  for (int axis = 0; axis < 4; ++axis) {
    if (!is_below(at[axis], problem.grid[axis])) {
      return kOutside;
    }
    cell = cell * problem.grid[axis] + at[axis];
  }
  return static_cast<int32_t>(cell);
}

/// Reads the block's intervals, and gives the number of their bundles. One that leaves the points counts as empty.
PLUGSMITH_DEVICE int64_t read_intervals(const Pooling& problem, const Layout& layout, Shared& shared) {
  const int thread = static_cast<int>(threadIdx.x);
  const int64_t interval = int64_t{thread} * gridDim.x + blockIdx.x;
  int64_t end = 0;
  if (thread < layout.intervals && interval < problem.intervals) {
    const int64_t start = problem.starts.integer(interval);
    const int64_t length = problem.lengths.integer(interval);
    if (is_below(start, problem.points) && length > 0 && length <= problem.points - start) {
      shared.starts[thread] = static_cast<int32_t>(start);
      shared.lengths[thread] = static_cast<int32_t>(length);
      end = divide_up(length, kBundle);
      if (problem.has_ranks) {  // They arrive while the block counts its bundles.
        for (const int64_t point : {start, start + length - 1}) {
          prefetch(problem.depth_ranks.words(point));
          prefetch(problem.feature_ranks.words(point));
        }
      }
    }
  }
  for (int distance = 1; distance < kWarpSize && thread - lane_index() < layout.intervals; distance *= 2) {
    const int64_t before = shuffle(end, lane_index() - distance);
    end += lane_index() >= distance ? before : 0;
  }
  if (lane_index() == kWarpSize - 1) {
    shared.warp_totals[thread / kWarpSize] = end;
  }
  __syncthreads();
  for (int warp = 0; warp < thread / kWarpSize && thread < kMostIntervals; ++warp) {
    end += shared.warp_totals[warp];
  }
  if (thread < kMostIntervals) {
    shared.ends[thread] = end;
  }
  __syncthreads();
  return shared.ends[kMostIntervals - 1];
}

/// The ranks of `count` points from `first` on. Further points repeat the last.
struct Ranks {
  uint32_t low[kBundle];
  uint32_t high[kBundle] = {};  ///< Of int64

  PLUGSMITH_DEVICE Ranks(const Untyped& tensor, int32_t first, int32_t count) {
    const int32_t* words = tensor.words(first);
    for (int point = 0; point < kBundle; ++point) {
      const int32_t* own = advance<const int32_t, uint32_t>(words, lesser(point, count - 1), tensor.is_wide ? 8 : 4);
      low[point] = load_read_only<uint32_t>(own);
      high[point] = tensor.is_wide ? load_read_only<uint32_t>(own + 1) : 0;
    }
  }

  PLUGSMITH_DEVICE bool is_below(int point, int64_t limit) const {
    return (high[point] == 0 ? low[point] : UINT32_MAX) < static_cast<uint32_t>(limit);
  }
};

/// Finds the rows and weights of up to `count` points from `first` on. Gives the cell of the interval at `start`,
/// if these are its last.
template <class T>
PLUGSMITH_DEVICE int32_t resolve_ranks(const Pooling& problem, const Layout& layout, int32_t start, int32_t first,
                                       int32_t count, Vector<int32_t, kBundle>& offsets,
                                       Vector<float, kBundle>& weights) {
  const int64_t place = count <= kBundle ? problem.places.integer(start) : 0;
  const Ranks depths(problem.depth_ranks, first, count);
  const Ranks rows(problem.feature_ranks, first, count);
  T loaded[kBundle] = {};
  for (int point = 0; point < kBundle; ++point) {
    const bool has_row = rows.is_below(point, point < count ? problem.rows : 0);
    const bool counts = depths.is_below(point, has_row ? problem.depths : 0);
    offsets[point] = counts ? static_cast<int32_t>(rows.low[point]) * layout.packets : kNone;
    const T* depth = advance(static_cast<const T*>(problem.depth), depths.low[point]);
    loaded[point] = counts ? load_read_only<T>(depth) : T{};
  }
  for (int point = 0; point < kBundle; ++point) {
    weights[point] = static_cast<float>(loaded[point]);
  }
  return ranked_cell(problem, place);
}

/// Puts the block's `bundle` into `slot` of the stage. Beyond the last bundle, that is an empty one.
template <class T>
PLUGSMITH_DEVICE void stage_bundle(const Pooling& problem, const Layout& layout, const Shared& shared, int64_t bundle,
                                   Stage& stage, int slot) {
  int interval = 0;
  for (int step = kMostIntervals / 2; step > 0; step /= 2) {
    interval += shared.ends[interval + step - 1] <= bundle ? step : 0;
  }
  Vector<int32_t, kBundle> offsets;
  Vector<float, kBundle> weights;
  for (int point = 0; point < kBundle; ++point) {
    offsets[point] = kNone;
    weights[point] = 1;
  }
  int32_t cell = kNone;
  if (bundle < shared.ends[interval]) {
    const int32_t start = shared.starts[interval];
    const int32_t first =
        start + static_cast<int32_t>(bundle - (interval > 0 ? shared.ends[interval - 1] : 0)) * kBundle;
    const int32_t count = shared.lengths[interval] - (first - start);
    if (problem.has_ranks) {
      cell = resolve_ranks<T>(problem, layout, start, first, count, offsets, weights);
    } else {
      for (int point = 0; point < kBundle; ++point) {
        offsets[point] = point < count ? (first + point) * layout.packets : kNone;
      }
      cell = placed_cell(problem, start);
    }
    cell = count <= kBundle ? cell : kNone;
  }
  stage.rows[slot] = offsets;
  stage.weights[slot] = weights;
  stage.cells[slot] = cell;
}

template <class T, int N>
PLUGSMITH_DEVICE void write_sum(const Pooling& problem, const Layout& layout, int32_t cell, int packet,
                                const Vector<float, N>& sum) {
  if (cell == kOutside) {
    return;
  }
  Vector<T, N> rounded;
  for (int index = 0; index < N; ++index) {
    rounded[index] = T(sum[index]);
  }
  T* target = static_cast<T*>(problem.output) + cell * problem.channels + int64_t{packet} * N;
  if (layout.stores_packets) {
    store(target, rounded);
    return;
  }
  for (int index = 0; index < N; ++index) {
    if (int64_t{packet} * N + index < problem.channels) {
      target[index] = rounded[index];
    }
  }
}

template <class T, int N>
PLUGSMITH_DEVICE void add_bundle(const Stage& stage, int slot, const Vector<T, N>* features, Vector<float, N>& sum) {
  const Vector<int32_t, kBundle> rows = stage.rows[slot];
  using Words = std::conditional_t<N == 1, Vector<T, 1>, Vector<uint32_t, 4>>;
  Words values[kBundle] = {};
  for (int point = 0; point < kBundle; ++point) {
    const auto* address = advance(features, static_cast<uint32_t>(rows[point]));
    if (rows[point] >= 0) {
      values[point] = load_read_only<Words>(address);
    }
  }
  const Vector<float, kBundle> weights = stage.weights[slot];
  for (int point = 0; point < kBundle; ++point) {
    for (int index = 0; index < N; ++index) {
      if constexpr (N == 1) {
        sum[index] += weights[point] * static_cast<float>(values[point][index]);
      } else {
        sum[index] += weights[point] * element_of<T>(values[point], index);
      }
    }
  }
}

/// A packet has N elements.
template <class T, int N>
__global__ void __launch_bounds__(kSumThreads, kBlocksPerMultiprocessor) sum_intervals(Pooling problem, Layout layout) {
  Shared& shared = *shared_memory<Shared>();
  const int warp = uniform_warp_index();
  const int lane = static_cast<int>(threadIdx.x % kWarpSize);
  const int lanes = layout.lanes.value();
  const int team = lane / layout.lanes;
  const int packet = static_cast<int>(blockIdx.y) * lanes + lane % layout.lanes;
  const bool is_active = team < layout.warp_teams && packet < layout.packets;
  const auto* features = static_cast<const Vector<T, N>*>(layout.features) + (is_active ? packet : 0);
  const int64_t share = divide_up(read_intervals(problem, layout, shared), kSumWarps * layout.warp_teams);
  Stage& stage = shared.stages[warp];

  Vector<float, N> sum{};
  int32_t head_cell = kNone;
  int steps = static_cast<int>((share - 1) % layout.steps.value()) + 1;  // The short stage comes first.
  for (int64_t done = 0; done < share; done += steps, steps = layout.steps.value()) {
    if (const int owner = lane / layout.steps, step = lane % layout.steps; owner < layout.warp_teams && step < steps) {
      stage_bundle<T>(problem, layout, shared, (warp * layout.warp_teams + owner) * share + done + step, stage,
                      step * layout.warp_teams + owner);
    }
    pdl_wait();
    sync_warp();
    for (int slot = team; is_active && slot < steps * layout.warp_teams; slot += layout.warp_teams) {
      add_bundle(stage, slot, features, sum);
      if (const int32_t cell = stage.cells[slot]; cell != kNone) {
        if (head_cell == kNone) {
          head_cell = cell;
          shared.heads.set(static_cast<int>(threadIdx.x), sum);
        } else {
          write_sum<T>(problem, layout, cell, packet, sum);
        }
        sum = {};
      }
    }
    sync_warp();
  }

  pdl_wait();  // Even with nothing to sum, so that this kernel's end means the end of both.
  const int own = warp * layout.warp_teams * lanes + lane;
  __syncthreads();
  if (is_active) {
    shared.tails.set(own, sum);
    shared.ended_any[own] = head_cell != kNone;
  }
  __syncthreads();
  if (head_cell != kNone) {
    Vector<float, N> head{};
    shared.heads.add_to(head, static_cast<int>(threadIdx.x));
    for (int other = own - lanes; other >= 0; other -= lanes) {
      shared.tails.add_to(head, other);
      if (shared.ended_any[other]) {
        break;
      }
    }
    write_sum<T>(problem, layout, head_cell, packet, head);
  }
}

/// Clears the output. If `packets` is not 0, it also copies the features into rows of that many.
template <class T>
__global__ void prepare(Pooling problem, int32_t packets) {
  constexpr int kStep = kPacketBytes / sizeof(T);
  pdl_trigger();
  for (int64_t index = thread_in_grid(); index < problem.rows * packets; index += threads_in_grid()) {
    const int32_t row = static_cast<int32_t>(index) / packets;
    const int64_t first = (index - int64_t{row} * packets) * kStep;
    const T* source = static_cast<const T*>(problem.features) + row * problem.channels;
    Packet<T> packet;
    for (int element = 0; element < kStep; ++element) {
      packet[element] = first + element < problem.channels ? load_read_only<T>(source + first + element) : T{};
    }
    store(static_cast<Packet<T>*>(problem.padded) + index, packet);
  }
  clear(static_cast<T*>(problem.output), problem.cells() * problem.channels);
}

template <class T>
Status pool_as(const Pooling& problem) {
  constexpr int kStep = kPacketBytes / sizeof(T);
  const bool has_packets = problem.channels % kStep == 0 && is_aligned(problem.features, kPacketBytes);
  const bool pads = !has_packets && problem.has_ranks;  // Ranked rows are read many times each, so a copy pays.
  const int step = has_packets || pads ? kStep : 1;
  const int64_t packets = divide_up(problem.channels, step);
  const int64_t slices = divide_up(packets, kWarpSize);
  if (problem.rows * packets > kMostItems || problem.points > kMostItems || problem.intervals > kMostItems ||
      problem.depths > kMostItems || slices > UINT16_MAX) {
    return Status::error(
        "there must be fewer than 2^31 points, intervals, depths and feature values, and 2^20 channels");
  }
  const int multiprocessors = device_limits().multiprocessors;
  const int64_t wave = divide_up(int64_t{multiprocessors} * kBlocksPerMultiprocessor, slices);

  const auto lanes = static_cast<int32_t>(divide_up(packets, slices));
  const int32_t warp_teams = kWarpSize / lanes;
  const int64_t blocks = lesser(wave, 1 + problem.points / (int64_t{kBundle} * kSumWarps * warp_teams));
  const Layout layout{pads ? problem.padded : problem.features,
                      static_cast<int32_t>(packets),
                      Radix<int32_t>(lanes),
                      warp_teams,
                      Radix<int32_t>(kWarpSize / warp_teams),
                      static_cast<int32_t>(lesser<int64_t>(divide_up(problem.intervals, blocks), kMostIntervals)),
                      problem.channels % step == 0 && is_aligned(problem.output, step * sizeof(T))};

  using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>;
  // A multiprocessor that clears has room for only one block of sums, until it is done.
  const dim3 preparers(pads ? 4 * multiprocessors : divide_up(multiprocessors, 2));
  PLUGSMITH_TRY(
      launch(prepare<Bits>, {preparers, dim3(kThreads), 0, problem.stream}, problem, pads ? layout.packets : 0));
  const dim3 grid(static_cast<uint32_t>(divide_up(problem.intervals, greater(layout.intervals, 1))),
                  static_cast<uint32_t>(slices));
  return launch(step == 1 ? sum_intervals<T, 1> : sum_intervals<T, kStep>,
                {grid, dim3(kSumThreads), sizeof(Shared), problem.stream, true}, problem, layout);
}

}  // namespace

Status pool(const Pooling& problem, DataType type) {
  if (problem.channels == 0) {
    return {};
  }
  return with_compiled_type(type, [&](auto element) { return pool_as<decltype(element)>(problem); });
}

}  // namespace plugsmith::bev

// Furthest point sampling. A block has one cloud, and each sample depends on the one before, so latency decides.
//
// A small cloud stays in registers. A large one is first sorted along a space-filling curve, and cut into groups. A
// sample changes nothing in a group whose box is further from it than the group's furthest point is from its own
// nearest sample. That soon holds for all but a few groups, and skipping them gives exactly the same result.
#include "plugsmith/kernels/chain.h"
#include "plugsmith/kernels/teams.h"
#include "points/distances.cuh"

namespace plugsmith::points {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kMostInRegisters = 4096;
constexpr int kCellBits = 12;
constexpr int kCells = 1 << kCellBits;
constexpr float kNeverChosen = -1;

PLUGSMITH_DEVICE Candidate candidate_at(const Sampling& problem, int32_t index) {
  const Point point = point_at(problem.clouds, blockIdx.x, index);
  const bool is_skipped = problem.skips_origin && square_between(point, {}) <= kLargestSquareAtOrigin;
  return {point, is_skipped ? kNeverChosen : problem.largest_square};
}

PLUGSMITH_DEVICE int32_t first_index(const Sampling& problem) {
  return problem.first != nullptr ? greater(lesser(problem.first[blockIdx.x], problem.clouds.count - 1), 0) : 0;
}

PLUGSMITH_DEVICE void write_sample(const Sampling& problem, int32_t sample, int32_t index) {
  if (threadIdx.x == 0) {
    problem.indices[int64_t{blockIdx.x} * problem.samples + sample] = index;
  }
}

/// The furthest of some points. Of equals, it is the one with the lowest index.
struct Furthest {
  Candidate candidate = {{}, kNeverChosen};
  int32_t index = INT32_MAX;

  /// The bits of a distance that is not negative are in its order, and those of -1 are below them as an integer.
  PLUGSMITH_DEVICE int winning_lane() const {
    const auto bits = bit_cast<int32_t>(candidate.distance);
    const bool is_tied = bits == warp_max(bits);
    const uint32_t tied = ballot(is_tied);
    if ((tied & (tied - 1)) == 0) {
      return lowest_bit(tied);
    }
    const int32_t rank = is_tied ? -index : INT32_MIN;
    return lowest_bit(ballot(rank == warp_max(rank)));
  }

  PLUGSMITH_DEVICE Furthest of_warp() const {
    const int lane = winning_lane();
    const Point& point = candidate.point;
    return {
        {{shuffle(point.x, lane), shuffle(point.y, lane), shuffle(point.z, lane)}, shuffle(candidate.distance, lane)},
        shuffle(index, lane)};
  }
};

struct SamplerMemory {
  char of_teams[kTeamSharedBytes];
  Furthest of_warps[2][kWarpSize];  ///< The halves are used in turn, so that one barrier for each sample is enough.
};

PLUGSMITH_DEVICE Furthest furthest_of_block(const Furthest& own, int32_t sample) {
  Furthest* of_warps = shared_memory<SamplerMemory>()->of_warps[sample % 2];
  if (lane_index() == own.winning_lane()) {
    of_warps[threadIdx.x / kWarpSize] = own;
  }
  __syncthreads();
  return (lane_index() < static_cast<int>(blockDim.x / kWarpSize) ? of_warps[lane_index()] : Furthest()).of_warp();
}

template <int InRegisters>
__global__ void __launch_bounds__(kMostThreads) small_cloud_kernel(const Sampling problem) {
  const int32_t count = problem.clouds.count;
  const auto index_of = [](int slot) { return static_cast<int32_t>(slot * blockDim.x + threadIdx.x); };
  Candidate own[InRegisters];
  PLUGSMITH_UNROLL
  for (int slot = 0; slot < InRegisters; ++slot) {
    own[slot] = index_of(slot) < count ? candidate_at(problem, index_of(slot)) : Furthest().candidate;
  }
  Furthest last{count > 0 ? candidate_at(problem, first_index(problem)) : Candidate{}, first_index(problem)};
  for (int32_t sample = 0; sample < problem.samples; ++sample) {
    write_sample(problem, sample, last.index);
    Furthest best{own[0], index_of(0)};
    PLUGSMITH_UNROLL
    for (int slot = 0; slot < InRegisters; ++slot) {
      own[slot].distance = fminf(own[slot].distance, square_between(own[slot].point, last.candidate.point));
      if (slot == 0 || own[slot].distance > best.candidate.distance) {
        best = {own[slot], index_of(slot)};
      }
    }
    last = furthest_of_block(best, sample);
  }
}

/// Halves the range that has the value, and gives 1 for the upper half.
PLUGSMITH_DEVICE int halve(float& low, float& high, float value) {
  const float middle = low / 2 + high / 2;
  const bool is_upper = value >= middle;
  low = is_upper ? middle : low;
  high = is_upper ? high : middle;
  return is_upper ? 1 : 0;
}

/// Each bit halves the longest side, so that a flat cloud gets as many cells as a round one.
PLUGSMITH_DEVICE int cell_of(const Point& point, Box box) {
  int cell = 0;
  for (int bit = 0; bit < kCellBits; ++bit) {
    const Point sides{box.high.x - box.low.x, box.high.y - box.low.y, box.high.z - box.low.z};
    if (sides.x >= fmaxf(sides.y, sides.z)) {
      cell = 2 * cell + halve(box.low.x, box.high.x, point.x);
    } else if (sides.y >= sides.z) {
      cell = 2 * cell + halve(box.low.y, box.high.y, point.y);
    } else {
      cell = 2 * cell + halve(box.low.z, box.high.z, point.z);
    }
  }
  return cell;
}

PLUGSMITH_DEVICE Box box_of_cloud(const Clouds& clouds) {
  const auto threads = static_cast<int>(blockDim.x);
  Box box;
  for (auto index = static_cast<int32_t>(threadIdx.x); index < clouds.count; index += threads) {
    box.include(point_at(clouds, blockIdx.x, index));
  }
  const auto least = [&](float value) { return team_reduce<Minimum>(value, threads); };
  const auto most = [&](float value) { return team_reduce<Maximum>(value, threads); };
  return {{least(box.low.x), least(box.low.y), least(box.low.z)},
          {most(box.high.x), most(box.high.y), most(box.high.z)}};
}

/// A counting sort by cell. The order within a cell varies from run to run, and has no effect on the samples.
PLUGSMITH_DEVICE void sort_cloud(const Sampling& problem, Candidate* sorted, int32_t* origins) {
  auto* starts = reinterpret_cast<int32_t*>(shared_memory<SamplerMemory>() + 1);
  const auto threads = static_cast<int>(blockDim.x);
  const auto thread = static_cast<int>(threadIdx.x);
  int32_t* own = starts + thread * (kCells / threads);
  for (int cell = 0; cell < kCells / threads; ++cell) {
    own[cell] = 0;
  }
  const Box box = box_of_cloud(problem.clouds);
  for (int32_t index = thread; index < problem.clouds.count; index += threads) {
    atomic_add(starts + cell_of(point_at(problem.clouds, blockIdx.x, index), box), 1);
  }
  __syncthreads();
  int32_t total = 0;
  for (int cell = 0; cell < kCells / threads; ++cell) {
    total += own[cell];
  }
  int32_t end = sum_before(total) + total;
  for (int cell = kCells / threads - 1; cell >= 0; --cell) {
    own[cell] = end -= own[cell];
  }
  __syncthreads();
  for (int32_t index = thread; index < problem.clouds.count; index += threads) {
    const Candidate candidate = candidate_at(problem, index);
    const int32_t place = atomic_add(starts + cell_of(candidate.point, box), 1);
    store(sorted + place, candidate);
    origins[place] = index;
  }
  __syncthreads();
}

/// A thread keeps the box and the furthest point of one group, and its whole warp updates that group when it must.
/// Neighbouring groups belong to different warps.
__global__ void __launch_bounds__(kMostThreads) large_cloud_kernel(const Sampling problem, int32_t group_size) {
  const int32_t count = problem.clouds.count;
  Candidate* sorted = problem.sorted + int64_t{blockIdx.x} * count;
  int32_t* origins = problem.origins + int64_t{blockIdx.x} * count;
  sort_cloud(problem, sorted, origins);

  const auto start_of = [&](int lane) {
    return static_cast<int32_t>(lane * (blockDim.x / kWarpSize) + threadIdx.x / kWarpSize) * group_size;
  };
  const auto end_of = [&](int lane) { return lesser(start_of(lane) + group_size, count); };
  Box box;
  Furthest own;
  for (int32_t place = start_of(lane_index()); place < end_of(lane_index()); ++place) {
    box.include(sorted[place].point);
  }
  sync_warp();

  Furthest last{candidate_at(problem, first_index(problem)), first_index(problem)};
  for (int32_t sample = 0; sample < problem.samples; ++sample) {
    write_sample(problem, sample, last.index);
    const Point chosen = last.candidate.point;
    const bool is_in_reach = sample == 0 || box.square_to(chosen) < own.candidate.distance;
    for (uint32_t lanes = ballot(is_in_reach); lanes != 0; lanes &= lanes - 1) {
      const int owner = lowest_bit(lanes);
      Furthest best;
      for (int32_t place = start_of(owner) + lane_index(); place < end_of(owner); place += kWarpSize) {
        Furthest next{load<Candidate>(sorted + place), origins[place]};
        float& distance = next.candidate.distance;
        sorted[place].distance = distance = fminf(distance, square_between(next.candidate.point, chosen));
        if (distance > best.candidate.distance || (distance == best.candidate.distance && next.index < best.index)) {
          best = next;
        }
      }
      best = best.of_warp();
      if (lane_index() == owner) {
        own = best;
      }
    }
    last = furthest_of_block(own, sample);
  }
}

template <int InRegisters>
Status sample_small_clouds(const Sampling& problem, Stream stream) {
  const int threads = round_up(std::max(divide_up(problem.clouds.count, InRegisters), 1), kWarpSize);
  const Launch config{static_cast<unsigned>(problem.clouds.batch), static_cast<unsigned>(threads),
                      sizeof(SamplerMemory), stream};
  return launch(small_cloud_kernel<InRegisters>, config, problem);
}

}  // namespace

Status sample_furthest(const Sampling& problem, Stream stream) {
  const int32_t count = problem.clouds.count;
  if (count <= kMostInRegisters) {
    return count <= kMostThreads ? sample_small_clouds<4>(problem, stream) : sample_small_clouds<8>(problem, stream);
  }
  const int threads = power_of_two(divide_up(count, kWarpSize), 2 * kWarpSize, kMostThreads);
  const Launch config{static_cast<unsigned>(problem.clouds.batch), static_cast<unsigned>(threads),
                      sizeof(SamplerMemory) + kCells * sizeof(int32_t), stream};
  return launch(large_cloud_kernel, config, problem, round_up(divide_up(count, threads), kWarpSize));
}

}  // namespace plugsmith::points

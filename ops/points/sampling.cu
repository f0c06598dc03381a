// Furthest point sampling. A block has one cloud, and each sample depends on the one before, so latency decides.
//
// A point's distance is the square of that to its nearest sample. All but small clouds are first sorted along a curve,
// and cut into groups. A new sample changes nothing in a group whose box is further away than any distance there. That
// soon holds for all but a few groups, and skipping them gives exactly the same result.
#include "points/curve.cuh"

namespace plugsmith::points {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kMostSmall = 4096;
constexpr int kPlaceBits = 14;
constexpr int kMostMedium = 1 << kPlaceBits;
constexpr int kSlotsOfGroup = 4;  ///< How many points of a medium cloud's group each lane has
constexpr float kNeverChosen = -1;

PLUGSMITH_DEVICE float first_distance(const Sampling& problem, const Point& point) {
  const bool is_skipped = problem.skips_origin && square_between(point, {}) <= kLargestSquareAtOrigin;
  return is_skipped ? kNeverChosen : problem.largest_square;
}

PLUGSMITH_DEVICE int32_t first_index(const Sampling& problem) {
  return problem.first != nullptr ? greater(lesser(problem.first[blockIdx.x], problem.clouds.count - 1), 0) : 0;
}

PLUGSMITH_DEVICE void write_sample(const Sampling& problem, int32_t sample, int32_t index) {
  if (threadIdx.x == 0) {
    problem.indices[int64_t{blockIdx.x} * problem.samples + sample] = index;
  }
}

/// The furthest of some points. Of equals, it is the one with the lowest key, which starts with the point's index.
struct alignas(8) Furthest {
  float distance = kNeverChosen;
  int32_t key = INT32_MAX;

  /// The bits of a distance that is not negative are in its order, and those of -1 are below them as an integer.
  PLUGSMITH_DEVICE Furthest of_warp() const {
    const int32_t bits = warp_max(bit_cast<int32_t>(distance));
    return {bit_cast<float>(bits), -warp_max(bits == bit_cast<int32_t>(distance) ? -key : -INT32_MAX)};
  }

  /// From that of each warp. Two halves of shared memory are used in turn, so that one barrier is enough.
  PLUGSMITH_DEVICE Furthest of_block(int32_t sample) const {
    Furthest* of_warps = shared_memory<Furthest>() + sample % 2 * kWarpSize;
    if (lane_index() == 0) {
      of_warps[threadIdx.x / kWarpSize] = *this;
    }
    __syncthreads();
    return of_warps[lesser(lane_index(), static_cast<int>(blockDim.x / kWarpSize) - 1)].of_warp();
  }
};

/// The points and their distances stay in registers.
template <int Slots>
__global__ void __launch_bounds__(kMostThreads) small_cloud_kernel(const Sampling problem) {
  const int32_t count = problem.clouds.count;
  const auto index_of = [](int slot) { return static_cast<int32_t>(slot * blockDim.x + threadIdx.x); };
  Point points[Slots];
  float distances[Slots];
  PLUGSMITH_UNROLL
  for (int slot = 0; slot < Slots; ++slot) {
    points[slot] = index_of(slot) < count ? point_at(problem.clouds, blockIdx.x, index_of(slot)) : Point{};
    distances[slot] = index_of(slot) < count ? first_distance(problem, points[slot]) : kNeverChosen;
  }
  int32_t last = first_index(problem);
  for (int32_t sample = 0; sample < problem.samples; ++sample) {
    write_sample(problem, sample, last);
    const Point chosen = count > 0 ? point_at(problem.clouds, blockIdx.x, last) : Point{};
    Furthest best{kNeverChosen, 0};
    PLUGSMITH_UNROLL
    for (int slot = 0; slot < Slots; ++slot) {
      distances[slot] = fminf(distances[slot], square_between(points[slot], chosen));
      if (distances[slot] > best.distance) {
        best = {distances[slot], index_of(slot)};
      }
    }
    last = best.of_warp().of_block(sample).key;
  }
}

/// A cloud in the order of the curve. Each lane answers for one group, and neighbouring groups go to different warps.
struct Groups {
  Point* points;
  int32_t* origins;
  int32_t count;
  int32_t size;

  PLUGSMITH_DEVICE Groups(const Sampling& problem, int32_t group_size)
      : points(problem.sorted + int64_t{blockIdx.x} * problem.clouds.count),
        origins(problem.origins + int64_t{blockIdx.x} * problem.clouds.count),
        count(problem.clouds.count),
        size(group_size) {
    sort_cloud(problem.clouds, points, origins);
  }

  PLUGSMITH_DEVICE int32_t start_of(int lane) const {
    return (lane * (kMostThreads / kWarpSize) + static_cast<int32_t>(threadIdx.x / kWarpSize)) * size;
  }
  PLUGSMITH_DEVICE int32_t end_of(int lane) const { return lesser(start_of(lane) + size, count); }

  PLUGSMITH_DEVICE Box own_box() const {
    Box box;
    for (int32_t place = start_of(lane_index()); place < end_of(lane_index()); ++place) {
      box.include(points[place]);
    }
    return box;
  }
};

template <int Count>
PLUGSMITH_DEVICE Furthest furthest_of(const float (&distances)[Count], const int32_t (&keys)[Count]) {
  Furthest best;
  PLUGSMITH_UNROLL
  for (int slot = 0; slot < Count; ++slot) {
    best.distance = fmaxf(best.distance, distances[slot]);
  }
  PLUGSMITH_UNROLL
  for (int slot = 0; slot < Count; ++slot) {
    best.key = lesser(best.key, distances[slot] == best.distance ? keys[slot] : INT32_MAX);
  }
  return best;
}

/// The distances stay in registers, and the points in L1. No distance exceeds the last sample's, so that decides which
/// groups are skipped.
template <int GroupsOfWarp>
__global__ void __launch_bounds__(kMostThreads) medium_cloud_kernel(const Sampling problem) {
  constexpr int kSlots = GroupsOfWarp * kSlotsOfGroup;
  const Groups groups(problem, kSlotsOfGroup * kWarpSize);
  const Box box = groups.own_box();
  const int32_t own_start = groups.start_of(0) + lane_index();
  const Point* own_points = groups.points + own_start;
  const auto offset_of = [](int slot) {
    return (slot - slot % kSlotsOfGroup) * kMostThreads + slot % kSlotsOfGroup * kWarpSize;
  };
  float distances[kSlots];
  int32_t keys[kSlots];
  PLUGSMITH_UNROLL
  for (int slot = 0; slot < kSlots; ++slot) {
    const int32_t place = own_start + offset_of(slot);
    distances[slot] = place < groups.count ? first_distance(problem, groups.points[place]) : kNeverChosen;
    keys[slot] = place < groups.count ? groups.origins[place] << kPlaceBits | place : INT32_MAX;
  }
  Furthest last{problem.largest_square, first_index(problem) << kPlaceBits};
  Point chosen = point_at(problem.clouds, blockIdx.x, first_index(problem));
  Furthest of_warp;
  for (int32_t sample = 0; sample < problem.samples; ++sample) {
    write_sample(problem, sample, last.key >> kPlaceBits);
    if (const uint32_t in_reach = ballot(box.square_to(chosen) < last.distance); in_reach != 0 || sample == 0) {
      PLUGSMITH_UNROLL
      for (int group = 0; group < GroupsOfWarp; ++group) {
        if ((in_reach >> group & 1) == 0) {
          continue;
        }
        PLUGSMITH_UNROLL
        for (int slot = group * kSlotsOfGroup; slot < (group + 1) * kSlotsOfGroup; ++slot) {
          const Point point = distances[slot] > 0 ? own_points[offset_of(slot)] : Point{};
          distances[slot] = fminf(distances[slot], square_between(point, chosen));
        }
      }
      of_warp = furthest_of(distances, keys).of_warp();
    }
    last = of_warp.of_block(sample);
    chosen = groups.points[last.key & (kMostMedium - 1)];
  }
}

/// The distances are in memory. Each lane keeps the furthest point of its group, which its whole warp updates.
__global__ void __launch_bounds__(kMostThreads) large_cloud_kernel(const Sampling problem, int32_t group_size) {
  const Groups groups(problem, group_size);
  const Box box = groups.own_box();
  float* distances = problem.distances + int64_t{blockIdx.x} * groups.count;
  Furthest own;
  int32_t last = first_index(problem);
  for (int32_t sample = 0; sample < problem.samples; ++sample) {
    write_sample(problem, sample, last);
    const Point chosen = point_at(problem.clouds, blockIdx.x, last);
    for (uint32_t lanes = ballot(sample == 0 || box.square_to(chosen) < own.distance); lanes != 0; lanes &= lanes - 1) {
      const int owner = lowest_bit(lanes);
      Furthest best;
      for (int32_t place = groups.start_of(owner) + lane_index(); place < groups.end_of(owner); place += kWarpSize) {
        const Point point = groups.points[place];
        const float before = sample == 0 ? first_distance(problem, point) : distances[place];
        const Furthest next{fminf(before, square_between(point, chosen)), groups.origins[place]};
        distances[place] = next.distance;
        if (next.distance > best.distance || (next.distance == best.distance && next.key < best.key)) {
          best = next;
        }
      }
      if (best = best.of_warp(); lane_index() == owner) {
        own = best;
      }
    }
    last = own.of_warp().of_block(sample).key;
  }
}

template <int Slots>
Status sample_small_clouds(const Sampling& problem, Launch config) {
  config.block = round_up(std::max(divide_up(problem.clouds.count, Slots), 1), kWarpSize);
  return launch(small_cloud_kernel<Slots>, config, problem);
}

}  // namespace

Status sample_furthest(const Sampling& problem, Stream stream) {
  const int32_t count = problem.clouds.count;
  const Launch config{static_cast<unsigned>(problem.clouds.batch), kMostThreads, kSortSharedBytes, stream};
  if (count <= kMostSmall) {
    return count <= kMostThreads ? sample_small_clouds<4>(problem, config) : sample_small_clouds<8>(problem, config);
  }
  if (count <= kMostMedium) {
    return launch(count <= kMostMedium / 2 ? medium_cloud_kernel<2> : medium_cloud_kernel<4>, config, problem);
  }
  return launch(large_cloud_kernel, config, problem, round_up(divide_up(count, kMostThreads), kWarpSize));
}

}  // namespace plugsmith::points

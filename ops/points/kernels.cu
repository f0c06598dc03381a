// Furthest point sampling, and ball query.
#include "plugsmith/device.h"
#include "points/problem.h"

namespace plugsmith::points {
namespace {

constexpr int kMostSamplers = 1024;
constexpr int kMostInRegisters = 8;  ///< Candidates for each thread
constexpr int kQueryThreads = 256;

PLUGSMITH_DEVICE Candidate point_at(const Clouds& clouds, int64_t cloud, int32_t index) {
  float values[3];
  clouds.coordinates.read(values, [&](int axis) { return (cloud * clouds.count + index) * 3 + axis; });
  return {values[0], values[1], values[2], kFirstDistance};
}

/// Each step is rounded, so that every GPU and the emulator choose the same points.
PLUGSMITH_DEVICE float square_between(const Candidate& a, const Candidate& b) {
  return rounded_product(a.x - b.x, a.x - b.x) + rounded_product(a.y - b.y, a.y - b.y) +
         rounded_product(a.z - b.z, a.z - b.z);
}

/// The furthest so far. Of equals, it is the one with the lowest index.
struct Furthest {
  float distance;
  int32_t index;

  /// A thread's own candidates come in ascending order.
  PLUGSMITH_DEVICE void consider(Candidate& candidate, int32_t its_index, const Candidate& chosen) {
    candidate.distance = fminf(candidate.distance, square_between(candidate, chosen));
    if (candidate.distance > distance) {
      *this = {candidate.distance, its_index};
    }
  }

  /// The bits of a distance that is not negative are in its order, and those of -1 are below them as an integer.
  PLUGSMITH_DEVICE Furthest of_warp() const {
    const int32_t bits = warp_max(bit_cast<int32_t>(distance));
    return {bit_cast<float>(bits), -warp_max(bits == bit_cast<int32_t>(distance) ? -index : -INT32_MAX)};
  }
};

/// The two halves are used in turn, so that one barrier for each sample is enough.
struct alignas(16) SamplerMemory {
  Furthest of_warps[2][kWarpSize];
};

/// A block has one cloud. The candidates that its registers do not hold follow SamplerMemory if `has_room`.
template <int InRegisters>
__global__ void __launch_bounds__(kMostSamplers) sampling_kernel(const Sampling problem, bool has_room) {
  SamplerMemory& memory = *shared_memory<SamplerMemory>();
  const int64_t cloud = blockIdx.x;
  const int32_t count = problem.clouds.count;
  const auto threads = static_cast<int32_t>(blockDim.x);
  const auto thread = static_cast<int32_t>(threadIdx.x);
  const auto candidate_at = [&](int32_t index) {  // One at a distance of -1 is never chosen.
    Candidate candidate = index < count ? point_at(problem.clouds, cloud, index) : Candidate{0, 0, 0, -1};
    if (problem.skips_origin && square_between(candidate, {}) <= kLargestSquareAtOrigin) {
      candidate.distance = -1;
    }
    return candidate;
  };
  Candidate own[InRegisters];
  PLUGSMITH_UNROLL
  for (int slot = 0; slot < InRegisters; ++slot) {
    own[slot] = candidate_at(slot * threads + thread);
  }
  const int32_t held = InRegisters * threads;
  Candidate* others = has_room ? reinterpret_cast<Candidate*>(&memory + 1) : problem.scratch + cloud * count;
  for (int32_t index = held + thread; index < count; index += threads) {
    others[index - held] = candidate_at(index);
  }

  int32_t last = 0;
  for (int32_t sample = 0; sample < problem.samples; ++sample) {
    if (thread == 0) {
      problem.indices[cloud * problem.samples + sample] = last;
    }
    const Candidate chosen = count > 0 ? point_at(problem.clouds, cloud, last) : Candidate{};
    Furthest best{-1, 0};
    PLUGSMITH_UNROLL
    for (int slot = 0; slot < InRegisters; ++slot) {
      best.consider(own[slot], slot * threads + thread, chosen);
    }
    for (int32_t index = held + thread; index < count; index += threads) {
      auto candidate = load<Candidate>(others + (index - held));
      best.consider(candidate, index, chosen);
      others[index - held].distance = candidate.distance;
    }
    best = best.of_warp();
    if (lane_index() == 0) {
      memory.of_warps[sample % 2][thread / kWarpSize] = best;
    }
    __syncthreads();
    last = memory.of_warps[sample % 2][lesser(lane_index(), threads / kWarpSize - 1)].of_warp().index;
  }
}

/// A warp has one centre, and tests 32 points at a time, until it has enough.
__global__ void __launch_bounds__(kQueryThreads) query_kernel(const Query problem) {
  const int64_t ball = (int64_t{blockIdx.x} * kQueryThreads + threadIdx.x) / kWarpSize;
  if (ball >= problem.centres.batch * problem.centres.count) {
    return;
  }
  const int64_t cloud = ball / problem.centres.count;
  const Candidate centre = point_at(problem.centres, cloud, static_cast<int32_t>(ball % problem.centres.count));
  int32_t* indices = problem.indices + ball * problem.samples;
  int32_t found = 0;
  int32_t first = 0;
  for (int32_t start = 0; start < problem.clouds.count && found < problem.samples; start += kWarpSize) {
    const int32_t index = start + lane_index();
    const float square =
        square_between(point_at(problem.clouds, cloud, lesser(index, problem.clouds.count - 1)), centre);
    const bool is_hit = index < problem.clouds.count &&
                        (square == 0 || (square >= problem.least_square && square < problem.radius_square));
    const uint32_t hits = ballot(is_hit);
    if (const int32_t place = found + count_bits(hits & lanes_below()); is_hit && place < problem.samples) {
      indices[place] = index;
    }
    first = found == 0 && hits != 0 ? start + lowest_bit(hits) : first;
    found += count_bits(hits);
  }
  for (int32_t place = found + lane_index(); place < problem.samples; place += kWarpSize) {
    indices[place] = first;
  }
  if (problem.counts != nullptr && lane_index() == 0) {
    problem.counts[ball] = lesser(found, problem.samples);
  }
}

template <int InRegisters>
Status launch_sampling(const Sampling& problem, Stream stream) {
  const int32_t count = problem.clouds.count;
  const int threads = std::clamp(round_up(divide_up(count, InRegisters), kWarpSize), kWarpSize, kMostSamplers);
  const size_t bytes = sizeof(SamplerMemory) + sizeof(Candidate) * std::max(count - InRegisters * threads, 0);
  const bool has_room = bytes <= static_cast<size_t>(device_limits().shared_bytes);
  const Launch config{static_cast<unsigned>(problem.clouds.batch), static_cast<unsigned>(threads),
                      has_room ? bytes : sizeof(SamplerMemory), stream};
  return launch(sampling_kernel<InRegisters>, config, problem, has_room);
}

}  // namespace

/// A sample's time is mostly latency, so a small cloud is spread over more threads.
Status sample_furthest(const Sampling& problem, Stream stream) {
  return problem.clouds.count <= kMostSamplers ? launch_sampling<2>(problem, stream)
                                               : launch_sampling<kMostInRegisters>(problem, stream);
}

Status query_balls(const Query& problem, Stream stream) {
  const int64_t blocks = divide_up(problem.centres.batch * problem.centres.count, kQueryThreads / kWarpSize);
  return launch(query_kernel, {static_cast<unsigned>(blocks), kQueryThreads, 0, stream}, problem);
}

}  // namespace plugsmith::points

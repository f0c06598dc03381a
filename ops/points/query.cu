// Ball query.
#include "points/distances.cuh"

namespace plugsmith::points {
namespace {

constexpr int kQueryThreads = 256;

/// A warp has one centre, and tests 32 points at a time, until it has enough.
__global__ void __launch_bounds__(kQueryThreads) query_kernel(const Query problem) {
  const int64_t ball = (int64_t{blockIdx.x} * kQueryThreads + threadIdx.x) / kWarpSize;
  if (ball >= problem.centres.batch * problem.centres.count) {
    return;
  }
  const int64_t cloud = ball / problem.centres.count;
  const Point centre = point_at(problem.centres, cloud, static_cast<int32_t>(ball % problem.centres.count));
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

}  // namespace

Status query_balls(const Query& problem, Stream stream) {
  const int64_t blocks = divide_up(problem.centres.batch * problem.centres.count, kQueryThreads / kWarpSize);
  return launch(query_kernel, {static_cast<unsigned>(blocks), kQueryThreads, 0, stream}, problem);
}

}  // namespace plugsmith::points

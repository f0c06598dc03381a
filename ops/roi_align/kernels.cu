// Chooses the kernel, and divides its work.
#include "plugsmith/variants.h"
#include "roi_align/direct.cuh"
#include "roi_align/separable.cuh"

namespace plugsmith::roi_align {
namespace {

/// Items are counted in 32 bits, so a larger problem takes several launches.
constexpr int64_t kMostItems = 1 << 30;

/// Blocks for each multiprocessor, one after the other. More even out the work, but each starts with a cold cache.
constexpr int kSeparableWaves = 1;
constexpr int kDirectWaves = 2;

template <class T>
Status pool(const Problem& problem, const Region* regions) {
  const Options& options = problem.options;
  const bool rotated = options.boxes == Boxes::kImageAndRotated;
  const bool is_separable = options.pooling == Pooling::kAverage && !rotated;
  const int side = is_separable ? kTileSide : 1;
  const int group = is_separable ? kSeparableGroup : kDirectGroup;
  const int waves = is_separable ? kSeparableWaves : kDirectWaves;
  const Radix<int32_t> across(divide_up(options.output_width, side));
  const int32_t parts = divide_up(options.output_height, side) * across.value();
  const int64_t items_per_group = problem.box_count * parts;
  if (items_per_group > kMostItems || problem.channels > kMostItems) {
    return Status::error("there may be 2^30 channels, and as many bins in each, but there are ", problem.channels,
                         " channels and ", problem.box_count, " boxes");
  }
  const int64_t step = kMostItems / items_per_group * group;
  for (int64_t first = 0; first < problem.channels; first += step) {
    const int64_t items = divide_up(std::min(step, problem.channels - first), group) * items_per_group;
    const int64_t share =
        round_up(divide_up(items, waves * device_limits().multiprocessors), is_separable ? 1 : kWarpSize);
    const Pass<T> pass{regions,
                       static_cast<T*>(problem.output),
                       static_cast<int32_t>(problem.channels),
                       options.output_height,
                       options.output_width,
                       Radix<int32_t>(problem.box_count),
                       Radix<int32_t>(parts),
                       group,
                       static_cast<int32_t>(first),
                       static_cast<int32_t>(items),
                       static_cast<int32_t>(share)};
    const int64_t blocks = divide_up(items, share);
    if (is_separable) {
      const int bytes = warp_shared_bytes(std::min(options.output_height, side) * std::min(options.output_width, side));
      const int room = (device_limits().shared_bytes - static_cast<int>(kCounterBytes)) / bytes;
      const int warps = static_cast<int>(std::min<int64_t>({share, room, kSeparableThreads / kWarpSize}));
      PLUGSMITH_TRY(launch_with_pdl(separable_kernel<T>,
                                    {blocks, warps * kWarpSize, kCounterBytes + static_cast<size_t>(warps) * bytes},
                                    problem.stream, pass, across, bytes));
    } else {
      PLUGSMITH_TRY(launch_with_pdl(direct_kernel<T>, {blocks, power_of_two(share, kWarpSize, kDirectThreads)},
                                    problem.stream, pass, across, options.pooling, rotated));
    }
  }
  return {};
}

}  // namespace

Status run(const Problem& problem) {
  if (problem.box_count == 0 || problem.channels == 0) {
    return {};
  }
  auto* regions = static_cast<Region*>(problem.workspace);
  PLUGSMITH_TRY(launch_with_pdl(regions_kernel,
                                {divide_up(problem.box_count, kWarpSize), kSortThreads, kSortSharedBytes},
                                problem.stream, problem, regions));
  return with_compiled_type(problem.type, [&](auto element) { return pool<decltype(element)>(problem, regions); });
}

}  // namespace plugsmith::roi_align

// Chooses how the kernel's lanes and blocks share a problem.
#pragma once

#include "deform_attention/detr.cuh"

namespace plugsmith::deform_attention {

constexpr int kLineBytes = 128;
constexpr uint32_t kWarpsOfSmallBlock = 7;
constexpr int64_t kTexelsOfBand = 12;  ///< A band is one to two times as high, in the largest level of a square image.

/// The points are split as long as the GPU holds all the teams at once.
inline Lanes lanes_for(const Problem& problem, int element_bytes, int width, uint32_t multiprocessors) {
  static_assert(kPointsAtOnce == 1 << 2);
  Lanes lanes{2, 0, 0};
  auto& [team_bits, split_bits, head_bits] = lanes;
  while (team_bits < 5 && width << team_bits < problem.channels) {
    ++team_bits;
  }
  const int64_t items = int64_t{problem.batch} * problem.queries * problem.heads;
  while (team_bits + split_bits < 5 && kPointsAtOnce << split_bits < problem.points &&
         items << (team_bits + split_bits + 1) <= int64_t{multiprocessors} * kMostWarps * kWarpSize) {
    ++split_bits;
  }
  while (problem.heads % (2 << head_bits) == 0 && problem.channels * element_bytes <= kLineBytes >> (head_bits + 1)) {
    ++head_bits;
  }
  return lanes;
}

template <class T>
bool is_detr(const Problem& problem) {
  const bool has_one_type = sizeof(T) == sizeof(float) || !(problem.locations.is_wide || problem.weights.is_wide);
  return problem.heads == kDetrHeads && problem.channels == kUsualChannels && problem.levels == kDetrLevels &&
         problem.points == kDetrPoints && !problem.is_uneven && problem.kind == Locations::kUnit && !problem.softmax &&
         has_one_type && is_aligned(problem.locations.data, 16) && is_aligned(problem.weights.data, 4 * sizeof(T));
}

struct Kernel {
  void (*function)(Problem, Schedule);
  Lanes lanes;
  size_t board_bytes = sizeof(Board);
  uint32_t most_warps = kMostWarps;
};

template <class T, int Width>
Kernel kernel_for(const Problem& problem, uint32_t multiprocessors) {
  const Lanes lanes = lanes_for(problem, sizeof(T), Width, multiprocessors);
  if constexpr (Width > 1) {
    if (lanes.split_bits == 0 && is_detr<T>(problem)) {
      return {attend_detr<T>, kDetrLanes<T>, sizeof(DetrBoard), kDetrWarps};
    }
    if (problem.channels == kUsualChannels && lanes.split_bits == 0 && lanes.head_bits == kUsualLanes<T>.head_bits) {
      return {attend<T, Width, true>, lanes};
    }
  }
  return {attend<T, Width, false>, lanes};
}

/// If the GPU cannot hold all items at once, each multiprocessor gets one large block at a time, with an even share,
/// and with as many warps as divide that share most evenly.
template <class T, int Width>
Status run_at_width(const Problem& problem, Stream stream) {
  const auto multiprocessors = static_cast<uint32_t>(device_limits().multiprocessors);
  const Kernel kernel = kernel_for<T, Width>(problem, multiprocessors);
  const Lanes& lanes = kernel.lanes;
  const uint32_t image_planes = problem.heads >> lanes.head_bits;
  const uint32_t turns = problem.batch * image_planes * problem.queries;
  const uint32_t warp_items = kWarpSize >> (lanes.team_bits + lanes.split_bits);
  const auto passes_for = [&](uint32_t own_turns) { return divide_up(own_turns << lanes.head_bits, warp_items); };

  uint32_t block_turns = divide_up(turns, multiprocessors * divide_up(turns, multiprocessors * kMostTurns));
  if (passes_for(block_turns) <= 2 * kMostWarps) {
    block_turns = lesser(block_turns, greater(kWarpsOfSmallBlock * warp_items >> lanes.head_bits, 1U));
  }
  const uint32_t passes = passes_for(block_turns);
  const uint32_t warps = divide_up(passes, divide_up(passes, kernel.most_warps));

  const bool is_ordered = problem.queries == problem.texels && problem.levels <= kMostOrderedLevels && passes > warps;
  int band_bits = 0;
  while (band_bits < kMostBandBits && kTexelsOfBand * kTexelsOfBand << 2 * (band_bits + 1) <= problem.queries) {
    ++band_bits;
  }
  const Schedule schedule{lanes,
                          turns,
                          block_turns,
                          Divisor<uint32_t>(problem.queries),
                          Divisor<uint32_t>(image_planes),
                          static_cast<uint32_t>(sizeof(T) * problem.heads * problem.channels),
                          is_ordered ? problem.levels : 0,
                          band_bits};
  return launch(kernel.function,
                {divide_up(turns, block_turns), warps * kWarpSize,
                 shared_bytes(problem, schedule, warps * kernel.board_bytes), stream},
                problem, schedule);
}

template <class T>
Status run(const Problem& problem, Stream stream) {
  if (problem.batch == 0 || problem.queries == 0 || problem.heads == 0 || problem.channels == 0) {
    return {};
  }
  constexpr int kWidth = 16 / sizeof(T);
  const auto has_aligned_pairs = [](const Untyped& tensor) {
    return is_aligned(tensor.data, 2 * size_of(tensor.type));
  };
  const bool is_packed = problem.channels % kWidth == 0 && are_aligned(problem.value, problem.output) &&
                         has_aligned_pairs(problem.locations) && has_aligned_pairs(problem.reference);
  return is_packed ? run_at_width<T, kWidth>(problem, stream) : run_at_width<T, 1>(problem, stream);
}

}  // namespace plugsmith::deform_attention

// Finds each line's boxes that pass the score threshold, and sorts them.
#pragma once

#include "nms/problem.h"
#include "plugsmith/kernels/sort.h"

namespace plugsmith::nms {

/// The workspace, as the kernels use it.
struct Lines {
  SortLists candidates;  ///< Their positions are the boxes, best first.
  int32_t* tickets;      ///< The next tile that no block has taken
  int32_t* kept_counts;
  uint64_t* verdicts;
  int32_t words;  ///< The words of verdicts for each line
  Radix<int32_t> count;
  Radix<int32_t> classes;

  /// A line's kept boxes, best first. The sort is done with its scratch by then.
  PLUGSMITH_DEVICE int32_t* kept(int64_t line) const {
    return reinterpret_cast<int32_t*>(candidates.scratch) + line * candidates.room;
  }
};

constexpr int kPlainThreads = 256;
constexpr int kPlainWarps = kPlainThreads / kWarpSize;
constexpr int kScoresPerLane = 8;

/// A box as an item to sort. Of equal scores, the lower position comes first.
PLUGSMITH_DEVICE SortItem<uint32_t> item_of(float score, int32_t position) { return {~key_of(score), position}; }

/// Clears the counters and the verdicts, which follow them in the workspace.
__global__ void __launch_bounds__(kPlainThreads) reset_kernel(int32_t* words, int64_t count) {
  pdl_wait_and_trigger();
  if (const int64_t index = int64_t{blockIdx.x} * kPlainThreads + threadIdx.x; index < count) {
    words[index] = 0;
  }
}

/// A warp has a stretch of one line. Its neighbours have the next classes, so that they share what they read if those
/// are innermost.
__global__ void __launch_bounds__(kPlainThreads) filter_kernel(const Problem problem, const Lines lines) {
  pdl_wait();
  const auto warp = static_cast<int32_t>(blockIdx.x * kPlainWarps + threadIdx.x / kWarpSize);
  const int32_t line = warp % lines.count;
  const int32_t label = line % lines.classes;
  const int32_t first = warp / lines.count * (kScoresPerLane * kWarpSize) + lane_index();
  if (problem.merged_classes == 1 && label == problem.options.background) {
    return;
  }
  const bool is_given = problem.score_threshold.data != nullptr;
  const bool takes_all = !is_given && !problem.options.has_score_threshold;
  const float threshold = is_given ? problem.score_threshold.real(0) : problem.options.score_threshold;
  float scores[kScoresPerLane];
  problem.scores.read(scores, [&](int step) {
    return problem.score_at(line / lines.classes, label, lesser(first + step * kWarpSize, lines.candidates.room - 1));
  });
  uint32_t passed = 0;
  PLUGSMITH_UNROLL
  for (int step = 0; step < kScoresPerLane; ++step) {
    passed |=
        first + step * kWarpSize < lines.candidates.room && (takes_all || scores[step] > threshold) ? 1U << step : 0;
  }
  for (int step = 0; problem.merged_classes > 1 && step < kScoresPerLane; ++step) {
    passed &= (first + step * kWarpSize) % problem.merged_classes == problem.options.background ? ~(1U << step) : ~0U;
  }
  if (ballot(passed != 0) == 0) {
    return;
  }
  const int32_t through = warp_scan<Sum>(count_bits(passed));
  const int32_t start = lane_index() == kWarpSize - 1 ? atomic_add(lines.candidates.lengths + line, through) : 0;
  SortItem<uint32_t>* next =
      lines.candidates.items(line) + shuffle(start, kWarpSize - 1) + through - count_bits(passed);
  PLUGSMITH_UNROLL
  for (int step = 0; step < kScoresPerLane; ++step) {
    if ((passed >> step & 1) != 0) {
      store(next++, item_of(scores[step], first + step * kWarpSize));
    }
  }
}

}  // namespace plugsmith::nms

// Greedy suppression of sorted candidates, in one launch and with no matrix of pairs.
//
// Blocks take a line's tiles of 128 candidates in order. A block tests its tile against itself, and against the boxes
// that earlier tiles have kept. Then one warp settles the tile, and publishes a verdict for each 32 boxes. Where a
// verdict is still out, a warp tests against all 32 while it waits, so little more than a read and a few votes stand
// between one tile's verdicts and the next's. A block only ever waits for one that took a tile before it, and so is
// running.
#pragma once

#include "nms/candidates.cuh"
#include "nms/overlap.cuh"

namespace plugsmith::nms {

constexpr int kSuppressWarps = kTileWords * kTileWords;
constexpr int kSuppressThreads = kSuppressWarps * kWarpSize;
constexpr int32_t kNoMoreTickets = 1 << 30;
constexpr int kNanosecondsPerTile = 256;  ///< The back-off, well under what a tile takes

/// What is known of 32 boxes. It is all in one word, so it needs no fence. Zero is none.
struct Verdict {
  uint64_t word;

  PLUGSMITH_DEVICE static Verdict of(uint32_t kept, int32_t total) { return {(total + uint64_t{1}) << 32 | kept}; }
  PLUGSMITH_DEVICE static Verdict at(const uint64_t* address) { return {shuffle(peek(address), 0)}; }

  PLUGSMITH_DEVICE bool is_out() const { return word == 0; }
  PLUGSMITH_DEVICE uint32_t kept() const { return static_cast<uint32_t>(word); }

  /// How many the line has kept, with these.
  PLUGSMITH_DEVICE int32_t total() const { return static_cast<int32_t>(word >> 32) - 1; }
};

template <class Box>
struct TileMemory {
  Box own[kTileBoxes];
  Box others[kSuppressWarps][kWarpSize];
  uint32_t rivals[kTileWords][kTileBoxes];  ///< For each box, the earlier ones in the tile that overlap it
  int32_t positions[kTileBoxes];
  uint32_t suppressed[kTileWords];  ///< The boxes that earlier tiles suppress
  int32_t room;                     ///< How many more the line may keep
  int32_t tile;
};

/// Finds, for each of `own`, a bit for each of the first `count` others that the cheap test does not clear.
template <int Count, class Box>
PLUGSMITH_DEVICE void find_suspects(const Bounds (&own)[Count], const Box* others, int count,
                                    uint32_t (&suspects)[Count]) {
  PLUGSMITH_UNROLL_BY(4)
  for (int other = count - 1; other >= 0; --other) {
    const Bounds bounds = others[other].bounds;
    PLUGSMITH_UNROLL
    for (int index = 0; index < Count; ++index) {
      suspects[index] = suspects[index] << 1 | bit_cast<uint32_t>(margin_between(own[index], bounds)) >> 31;
    }
  }
}

/// One block's view of its line.
template <class Box>
class Suppressor {
 public:
  PLUGSMITH_DEVICE Suppressor(const Problem& problem, const Lines& lines, int32_t line)
      : problem_(problem),
        lines_(lines),
        memory_(*shared_memory<TileMemory<Box>>()),
        threshold_(problem.iou_threshold.data != nullptr ? problem.iou_threshold.real(0)
                                                         : problem.options.iou_threshold),
        line_(line),
        count_(lesser(lines.candidates.lengths[line], lines.candidates.count)),
        limit_(problem.options.most_per_class) {
    if (problem.most_per_class.data != nullptr) {
      limit_ = static_cast<int32_t>(greater<int64_t>(lesser<int64_t>(problem.most_per_class.integer(0), limit_), 0));
    }
  }

  PLUGSMITH_DEVICE int32_t tiles() const { return limit_ > 0 ? divide_up(count_, kTileBoxes) : 0; }

  /// Gives false if there was none left.
  PLUGSMITH_DEVICE bool judge_a_tile() {
    if (threadIdx.x == 0) {
      memory_.tile = atomic_add(lines_.tickets + line_, 1);
      memory_.room = limit_;
    }
    __syncthreads();
    const int32_t tile = memory_.tile;
    if (tile >= tiles()) {
      return false;
    }
    const int own = lesser(count_ - tile * kTileBoxes, int{kTileBoxes});
    if (const int index = static_cast<int>(threadIdx.x); index < kTileBoxes) {
      memory_.positions[index] = position_of(tile * kTileBoxes + lesser(index, own - 1));
      memory_.own[index] = box_at(memory_.positions[index]);
      if (const uint32_t spare = ballot(index >= own); lane_index() == 0) {
        memory_.suppressed[warp()] = spare;
      }
    }
    __syncthreads();
    find_rivals(own);
    test_against_earlier(tile, own);
    __syncthreads();
    if (warp() == 0) {
      settle(tile);
    }
    return true;
  }

 private:
  PLUGSMITH_DEVICE static int warp() { return static_cast<int>(threadIdx.x / kWarpSize); }
  PLUGSMITH_DEVICE uint64_t* verdicts() const { return lines_.verdicts + int64_t{line_} * lines_.words; }
  PLUGSMITH_DEVICE int32_t position_of(int32_t rank) const {
    return lines_.candidates.positions[int64_t{line_} * lines_.candidates.count + rank];
  }
  PLUGSMITH_DEVICE Box box_at(int32_t position) const {
    return Box::read(problem_, problem_.box_at(line_ / lines_.classes, line_ % lines_.classes, position), threshold_);
  }

  /// A warp has one word of boxes and one of their rivals.
  PLUGSMITH_DEVICE void find_rivals(int own) const {
    const int word = warp() / kTileWords;
    const int rivals = (warp() + word) % kTileWords;  // Spreads the ten pairs that have work over the schedulers
    if (rivals > word || word * kWarpSize >= own) {
      return;
    }
    const int index = word * kWarpSize + lane_index();
    const Box* others = memory_.own + rivals * kWarpSize;
    const Bounds bounds[] = {memory_.own[index].bounds};
    uint32_t found[1] = {};
    find_suspects(bounds, others, kWarpSize, found);
    found[0] &= index >= own ? 0 : rivals == word ? lanes_below() : kAllLanes;
    for (uint32_t rest = found[0]; rest != 0; rest &= rest - 1) {
      found[0] ^= memory_.own[index].overlaps(others[lowest_bit(rest)], threshold_) ? 0 : rest & -rest;
    }
    memory_.rivals[rivals][index] = found[0];
  }

  /// The warps share the earlier words. A lane has four of the tile's boxes.
  PLUGSMITH_DEVICE void test_against_earlier(int32_t tile, int own) const {
    Bounds bounds[kTileWords];
    uint32_t alive = 0;
    PLUGSMITH_UNROLL
    for (int index = 0; index < kTileWords; ++index) {
      bounds[index] = memory_.own[index * kWarpSize + lane_index()].bounds;
      alive |= index * kWarpSize + lane_index() < own ? 1U << index : 0;
    }
    Box* others = memory_.others[warp()];
    for (int32_t word = warp(); word < tile * kTileWords; word += kSuppressWarps) {
      const int32_t position = position_of(word * kWarpSize + lane_index());
      Verdict verdict = Verdict::at(verdicts() + word);
      const uint32_t listed = verdict.is_out() ? kAllLanes : verdict.total() < limit_ ? verdict.kept() : 0;
      if ((listed >> lane_index() & 1) != 0) {
        others[count_bits(listed & lanes_below())] = box_at(position);
      }
      sync_warp();
      uint32_t suspects[kTileWords] = {};
      find_suspects(bounds, others, count_bits(listed), suspects);
      uint32_t kept = kAllLanes;
      while (verdict.is_out()) {
        verdict = Verdict::at(verdicts() + word);
        kept = verdict.kept();
        if (verdict.is_out()) {  // The farther behind its tile is, the less hurry there is.
          back_off(lesser(tile - 1 - word / kTileWords, 32) * kNanosecondsPerTile);
        }
      }
      confirm(suspects, kept, others, alive);
      if (lane_index() == 0) {
        atomic_min(&memory_.room, limit_ - verdict.total());
      }
      sync_warp();
      if (verdict.total() >= limit_) {
        return;
      }
    }
  }

  /// Drops from `alive`, and from the tile, the lane's boxes that a kept suspect really overlaps.
  PLUGSMITH_DEVICE void confirm(const uint32_t (&suspects)[kTileWords], uint32_t kept, const Box* others,
                                uint32_t& alive) const {
    uint32_t rest = 0;
    for (int index = -1;;) {  // One loop for all four, so that lanes with different boxes in doubt work together.
      PLUGSMITH_UNROLL
      for (int next = 0; next < kTileWords; ++next) {
        if (rest == 0 && next > index && (alive >> next & 1) != 0) {
          rest = suspects[next] & kept;
          index = next;
        }
      }
      if (rest == 0) {
        return;
      }
      if (memory_.own[index * kWarpSize + lane_index()].overlaps(others[lowest_bit(rest)], threshold_)) {
        atomic_or(memory_.suppressed + index, 1U << lane_index());
        alive ^= 1U << index;
        rest = 0;
      } else {
        rest &= rest - 1;
      }
    }
  }

  /// A box is kept unless a kept rival comes before it. Each round of votes makes at least one more box right.
  PLUGSMITH_DEVICE void settle(int32_t tile) const {
    const int32_t before = limit_ - memory_.room;
    uint32_t kept[kTileWords];
    int32_t total = before;
    PLUGSMITH_UNROLL
    for (int word = 0; word < kTileWords; ++word) {
      const int index = word * kWarpSize + lane_index();
      bool is_alive = before < limit_ && (memory_.suppressed[word] >> lane_index() & 1) == 0;
      PLUGSMITH_UNROLL
      for (int earlier = 0; earlier < word; ++earlier) {
        is_alive &= (memory_.rivals[earlier][index] & kept[earlier]) == 0;
      }
      const uint32_t rivals = memory_.rivals[word][index];
      kept[word] = ballot(is_alive);
      for (uint32_t guess = 0; guess != kept[word];) {
        guess = kept[word];
        kept[word] = ballot(is_alive && (rivals & guess) == 0);
      }
      total += count_bits(kept[word]);
      if (lane_index() == 0) {
        publish(verdicts() + tile * kTileWords + word, Verdict::of(kept[word], total).word);
      }
    }
    if (lane_index() == 0 && before < limit_ && (total >= limit_ || tile == tiles() - 1)) {
      lines_.kept_counts[line_] = lesser(total, limit_);
      atomic_or(lines_.tickets + line_, int32_t{kNoMoreTickets});
    }
    total = before;
    PLUGSMITH_UNROLL
    for (int word = 0; word < kTileWords; ++word) {
      if ((kept[word] >> lane_index() & 1) != 0) {
        lines_.kept(line_)[total + count_bits(kept[word] & lanes_below())] =
            memory_.positions[word * kWarpSize + lane_index()];
      }
      total += count_bits(kept[word]);
    }
    sync_warp();
  }

  const Problem& problem_;
  const Lines& lines_;
  TileMemory<Box>& memory_;
  Threshold threshold_;
  int32_t line_;
  int32_t count_;
  int32_t limit_;
};

/// Every line gets a block before any gets a second.
template <class Box>
__global__ void __launch_bounds__(kSuppressThreads, 2) suppress_kernel(const Problem problem, const Lines lines) {
  pdl_wait_and_trigger();
  Suppressor<Box> suppressor(problem, lines, static_cast<int32_t>(blockIdx.x) % lines.count);
  if (static_cast<int32_t>(blockIdx.x) / lines.count < suppressor.tiles()) {
    while (suppressor.judge_a_tile()) {
    }
  }
}

}  // namespace plugsmith::nms

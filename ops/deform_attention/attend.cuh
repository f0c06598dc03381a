// The kernel. A team of lanes shares one item: each lane finds the taps of another point and posts them in shared
// memory, and then sums its own 16 bytes of channels over the taps of all. Sums and coordinates are float32.
#pragma once

#include "deform_attention/order.cuh"
#include "deform_attention/packet.cuh"
#include "deform_attention/row.cuh"

namespace plugsmith::deform_attention {

constexpr int kMostWarps = 28;  ///< The most warps of a block, which leaves 72 registers to a thread
/// The most turns of a block. With the most warps and points, shared memory is then below 64 KB.
constexpr int kMostTurns = 2048;
constexpr int kPointsAtOnce = 4;  ///< The inner loop takes so many. A team has at least as many lanes.

/// A lane's index is, from its highest bits down: its split of the points, its item, and its place in the team.
struct Lanes {
  int team_bits;
  int split_bits;
  int head_bits;  ///< Neighbouring teams take this many heads, which share cache lines and lie in different banks.
};

/// Nearly every model has heads of 32 channels, which get a kernel of their own.
constexpr int kUsualChannels = 32;
template <class T>
constexpr Lanes kUsualLanes = sizeof(T) == 2 ? Lanes{2, 0, 1} : Lanes{3, 0, 0};

/// A turn is one query of one plane, and a plane is 2^head_bits heads of one image. A block takes consecutive turns.
struct Schedule {
  Lanes lanes;
  uint32_t turns;
  uint32_t block_turns;
  Divisor<uint32_t> queries;
  Divisor<uint32_t> image_planes;
  uint32_t texel_bytes;
  int ordered_levels;  ///< How many levels are ordered: all if the queries may be the texels, and else 0
  int band_bits;
};

struct alignas(8) Turn {
  uint32_t plane;
  uint32_t query;
};

/// One warp's taps. A spare entry after every eight keeps the teams' reads in different banks.
struct Board {
  static constexpr int kEntries = kWarpSize + kWarpSize / 8;
  Vector<int32_t, 4> indices[kEntries];
  Vector<float, 4> weights[kEntries];

  PLUGSMITH_DEVICE static uint32_t entry_of(uint32_t lane) { return lane + lane / 8; }

  PLUGSMITH_DEVICE void post(uint32_t lane, const Taps& taps) {
    sync_warp();
    store(indices + entry_of(lane), taps.indices);
    store(weights + entry_of(lane), taps.weights);
    sync_warp();
  }
};

/// Shared memory has each warp's Board, each point's Level, the ordered levels, and the block's Turns.
inline size_t shared_bytes(const Problem& problem, const Schedule& schedule, size_t board_bytes) {
  return board_bytes + (problem.points + schedule.ordered_levels) * sizeof(Level) + schedule.block_turns * sizeof(Turn);
}

/// Fills the levels and the turns, and gives how many turns there are.
PLUGSMITH_DEVICE uint32_t fill_tables(const Problem& problem, const Schedule& schedule, Level* levels, Turn* turns) {
  PLUGSMITH_NO_UNROLL
  for (uint32_t entry = threadIdx.x; entry < static_cast<uint32_t>(problem.points + schedule.ordered_levels);
       entry += blockDim.x) {
    levels[entry] = level_of_entry(problem, static_cast<int>(entry));
  }
  if (schedule.ordered_levels > 0) {
    __syncthreads();
  }
  const uint32_t first = blockIdx.x * schedule.block_turns;
  const uint32_t count = lesser(schedule.block_turns, schedule.turns - first);
  PLUGSMITH_NO_UNROLL
  for (uint32_t index = threadIdx.x; index < count; index += blockDim.x) {
    const uint32_t plane = schedule.queries.divide(first + index);
    const uint32_t turn = first + index - plane * problem.queries;
    turns[index] = {plane, schedule.ordered_levels > 0 ? query_of_turn(levels + problem.points, problem.levels,
                                                                       problem.queries, schedule.band_bits, turn)
                                                       : turn};
  }
  __syncthreads();
  return count;
}

/// Joins `value` over the lanes whose indices differ from this one's only in `bits`.
template <class Join>
PLUGSMITH_DEVICE float join_lanes(float value, uint32_t bits, Join join) {
  PLUGSMITH_NO_UNROLL
  for (; bits != 0; bits &= bits - 1) {
    value = join(value, shuffle_xor(value, static_cast<int>(bits & -bits)));
  }
  return value;
}

/// The largest of an item's weights, of which this lane has every `step`th from `first` on.
template <class Weights>
PLUGSMITH_DEVICE float largest_of(const Weights& weights, uint32_t first, uint32_t step, uint32_t points,
                                  uint32_t item_lanes) {
  float peak = -INFINITY;
  PLUGSMITH_NO_UNROLL
  for (uint32_t point = first; point < points; point += step) {
    peak = fmaxf(peak, weights[point][0]);
  }
  return join_lanes(peak, item_lanes, [](float a, float b) { return fmaxf(a, b); });
}

template <int Width>
PLUGSMITH_DEVICE void join_splits(Vector<float, Width>& sums, uint32_t split_lanes) {
  PLUGSMITH_NO_UNROLL
  for (uint32_t bit = split_lanes; bit < kWarpSize; bit *= 2) {
    PLUGSMITH_UNROLL
    for (int index = 0; index < Width; ++index) {
      sums[index] += shuffle_xor(sums[index], static_cast<int>(bit));
    }
  }
}

template <class T, int Width>
PLUGSMITH_DEVICE Vector<T, Width> scaled(const Vector<float, Width>& sums, float scale) {
  Vector<T, Width> result;
  PLUGSMITH_UNROLL
  for (int index = 0; index < Width; ++index) {
    result[index] = T(sums[index] * scale);
  }
  return result;
}

/// Adds the taps of kPointsAtOnce points, from `entry` on. Each load is issued `Ahead` taps before its use.
template <class T, int Width, int Ahead>
PLUGSMITH_DEVICE void add_taps(const Board& board, uint32_t entry, const T* texels, uint32_t texel_bytes,
                               Packet<T, Width> (&fetched)[Ahead], Vector<float, Width>& sums) {
  Taps posted;
  PLUGSMITH_UNROLL
  for (int tap = -Ahead; tap < 4 * kPointsAtOnce; ++tap) {
    if (tap >= 0) {
      if (tap % 4 == 0) {
        posted.weights = load<Vector<float, 4>>(board.weights + entry + tap / 4);
      }
      PLUGSMITH_UNROLL
      for (int channel = 0; channel < Width; ++channel) {
        sums[channel] += posted.weights[tap % 4] * fetched[tap % Ahead][channel];
      }
    }
    if (const int next = tap + Ahead; next < 4 * kPointsAtOnce) {
      if (next % 4 == 0) {
        posted.indices = load<Vector<int32_t, 4>>(board.indices + entry + next / 4);
      }
      fetched[next % Ahead].fetch(texels, posted.indices[next % 4], texel_bytes);
    }
  }
}

/// Where a point is in its level, in texels.
template <class T, bool IsAligned>
PLUGSMITH_DEVICE Vector<float, 2> position_of(const Problem& problem, const Level& level, uint32_t query,
                                              Vector<float, 2> given) {
  Vector<float, 2> shift{{-0.5F, -0.5F}};
  if (problem.kind == Locations::kOffsets) {
    shift = {{given[0] - 0.5F, given[1] - 0.5F}};
    given = Row<T, 2, IsAligned>(problem.reference, query, problem.references)[level.reference];
  } else if (problem.kind == Locations::kGrid) {
    given = {{0.5F * given[0] + 0.5F, 0.5F * given[1] + 0.5F}};
  }
  return {{fmaf(given[0], static_cast<float>(level.width), shift[0]),
           fmaf(given[1], static_cast<float>(level.height), shift[1])}};
}

/// Overwrites the lanes and the channels with constants, which saves about 5%.
template <class T, bool HasUsualHeads>
PLUGSMITH_DEVICE void assume_usual_heads([[maybe_unused]] Problem& problem, [[maybe_unused]] Schedule& schedule) {
  if constexpr (HasUsualHeads) {
    constexpr Lanes kLanes = kUsualLanes<T>;
    schedule.lanes = kLanes;
    problem.channels = kUsualChannels;
  }
}

template <class T, int Width, bool HasUsualHeads>
__global__ void __launch_bounds__(kMostWarps* kWarpSize) attend(Problem problem, Schedule schedule) {
  constexpr bool kIsAligned = Width > 1;
  constexpr int kAhead = HasUsualHeads ? 8 : 4;
  assume_usual_heads<T, HasUsualHeads>(problem, schedule);
  const uint32_t warps = blockDim.x / kWarpSize;
  const uint32_t warp = uniform_warp_index();
  const uint32_t lane = threadIdx.x % kWarpSize;
  Board& board = shared_memory<Board>()[warp];
  auto* levels = reinterpret_cast<Level*>(shared_memory<Board>() + warps);
  auto* turns = reinterpret_cast<Turn*>(levels + problem.points + schedule.ordered_levels);
  const auto [team_bits, split_bits, head_bits] = schedule.lanes;
  const uint32_t items = fill_tables(problem, schedule, levels, turns) << head_bits;

  const uint32_t team = 1U << team_bits;
  const uint32_t split_lanes = kWarpSize >> split_bits;
  const uint32_t warp_items = split_lanes >> team_bits;
  const uint32_t place = lane & (team - 1);
  const uint32_t slot = (lane & (split_lanes - 1)) >> team_bits;
  const uint32_t item_lanes = (kWarpSize - split_lanes) | (team - 1);
  const uint32_t points = problem.points;
  const bool is_normalised = problem.softmax && points > 0;
  const uint32_t own_point = place << split_bits | lane >> (5 - split_bits);
  const uint32_t round_points = team << split_bits;
  const uint32_t packets = static_cast<uint32_t>(problem.channels) / Width;

  for (uint32_t first = warp * warp_items; first < items; first += warps * warp_items) {
    const uint32_t item = lesser(first + slot, items - 1);  // A team without an item repeats one, and does not store.
    const auto turn = load<Turn>(turns + (item >> head_bits));
    const uint32_t image = schedule.image_planes.divide(turn.plane);
    const uint32_t head =
        (turn.plane - image * schedule.image_planes.value()) << head_bits | (item & ((1U << head_bits) - 1));
    const uint32_t query = image * problem.queries + turn.query;
    const uint32_t row = query * problem.heads + head;
    const Row<T, 2, kIsAligned> locations(problem.locations, row, points);
    const Row<T, 1, kIsAligned> weights(problem.weights, row, points);
    const float peak = problem.softmax ? largest_of(weights, own_point, round_points, points, item_lanes) : 0;

    for (uint32_t packet = 0; packet < packets; packet += team) {
      const uint32_t channel = lesser(packet + place, packets - 1) * Width;
      const T* texels = advance(static_cast<const T*>(problem.value), image * problem.texels, schedule.texel_bytes) +
                        (head * problem.channels + channel);
      Packet<T, Width> fetched[kAhead];
      Vector<float, Width> sums{};
      float total = 0;
      for (uint32_t done = 0; done < points; done += round_points) {
        const uint32_t point = lesser(done + own_point, points - 1);
        auto level = load<Level>(levels + point);
        const Vector<float, 2> at = position_of<T, kIsAligned>(problem, level, query, locations[point]);
        const float given = weights[point][0];
        float weight = problem.softmax ? expf(given - peak) : given;
        if (done + own_point >= points) {
          weight = 0;
          level.height = 0;
        }
        total += weight;
        const Taps taps = taps_at(level, at[0], at[1], weight);
        board.post(lane, taps);
        uint32_t taken = 0;
        do {
          add_taps(board, Board::entry_of(lane - place + taken), texels, schedule.texel_bytes, fetched, sums);
          taken += kPointsAtOnce;
        } while (taken < team && done + (taken << split_bits) < points);
      }

      join_splits(sums, split_lanes);
      const auto add = [](float a, float b) { return a + b; };
      const float scale = is_normalised ? 1 / join_lanes(total, item_lanes, add) : 1;
      if (lane < split_lanes && packet + place < packets && first + slot < items) {
        const auto row_bytes = static_cast<uint32_t>(problem.channels * sizeof(T));
        store(advance(static_cast<T*>(problem.output), row, row_bytes) + channel, scaled<T>(sums, scale));
      }
    }
  }
}

}  // namespace plugsmith::deform_attention

// The kernel for Deformable DETR and its descendants: 8 heads of 32 channels, and four points in each of four levels.
//
// It works as attend.cuh does, with fewer instructions for each tap. A team has four lanes, each of which keeps to one
// level. A tap's right neighbour is at a constant distance, so a point takes two addresses and one mask.
#pragma once

#include "deform_attention/attend.cuh"

namespace plugsmith::deform_attention {

constexpr int kDetrWarps = 20;  ///< The most of a block, which leaves 96 registers to a thread
constexpr int kDetrHeads = 8;
constexpr int kDetrLevels = 4;
constexpr int kDetrPoints = 4 * kDetrLevels;
constexpr int kDetrItems = kWarpSize / kDetrLevels;          ///< Of a warp
constexpr int kDetrChannels = kUsualChannels / kDetrLevels;  ///< Of a lane

template <class T>
constexpr Lanes kDetrLanes{2, 0, kUsualLanes<T>.head_bits};

/// The four taps of a point.
struct alignas(8) Square {
  int32_t corner;  ///< The top left texel, which may be outside
  uint32_t shape;  ///< The level's width times 16, and a bit for each tap that is inside
};

/// One warp's points, as [level, item]. The padding keeps the lanes' writes in different banks.
struct DetrBoard {
  Vector<float, 4> weights[kDetrLevels][kDetrItems + 2];
  Square squares[kDetrLevels][kDetrItems + 4];

  /// (x, y) is in texels.
  PLUGSMITH_DEVICE void post(uint32_t place, uint32_t slot, const Level& level, float x, float y, float weight) {
    const Span across(x, level.width, 1);
    const Span down(y, level.height, weight);
    const uint32_t inside = ((across.inside[0] ? 5 : 0) | (across.inside[1] ? 10 : 0)) &
                            ((down.inside[0] ? 3 : 0) | (down.inside[1] ? 12 : 0));
    sync_warp();
    store(&weights[place][slot], weights_of(down, across));
    store(&squares[place][slot], Square{static_cast<int32_t>(level.start + down.first * level.width + across.first),
                                        level.width << 4 | inside});
    sync_warp();
  }
};

/// A lane's sums. Floats take two packets a tap, and odd teams take the later one first, so that no two meet in a bank.
template <class T>
class DetrSums {
 public:
  static constexpr int kWidth = 16 / sizeof(T);
  static constexpr int kPackets = kDetrChannels / kWidth;
  static constexpr int kTexelBytes = kDetrHeads * kUsualChannels * sizeof(T);

  PLUGSMITH_DEVICE static uint32_t channel_of(int packet) {
    return (threadIdx.x % (4 * kPackets) ^ 4 * packet) * kWidth;
  }

  /// `texel_bytes` is kTexelBytes. As a variable, it makes an address one multiplication and not several shifts.
  PLUGSMITH_DEVICE DetrSums(const T* head, int32_t texel_bytes) : texel_bytes_(texel_bytes) {
    PLUGSMITH_UNROLL
    for (int packet = 0; packet < kPackets; ++packet) {
      texels_[packet] = advance(head, channel_of(packet));
    }
  }

  /// Adds a point of each level. A point's loads are issued as soon as there are registers for all its taps.
  PLUGSMITH_DEVICE void add(const DetrBoard& board, uint32_t slot) {
    Vector<float, 4> weights;
    PLUGSMITH_UNROLL
    for (int tap = -kAhead; tap < 4 * kDetrLevels; ++tap) {
      if (tap >= 0) {
        weights = tap % 4 == 0 ? load<Vector<float, 4>>(&board.weights[tap / 4][slot]) : weights;
        PLUGSMITH_UNROLL
        for (int index = 0; index < kDetrChannels; ++index) {
          sums_[index / kWidth][index % kWidth] +=
              weights[tap % 4] * fetched_[tap % kAhead][index / kWidth][index % kWidth];
        }
      }
      if (const int next = tap + kAhead; next < 4 * kDetrLevels && next % 4 == 3) {
        fetch(load<Square>(&board.squares[next / 4][slot]), fetched_ + (next - 3) % kAhead);
      }
    }
  }

  PLUGSMITH_DEVICE void write(T* row) const {
    PLUGSMITH_UNROLL
    for (int packet = 0; packet < kPackets; ++packet) {
      store(row + channel_of(packet), scaled<T>(sums_[packet], 1));
    }
  }

 private:
  static constexpr int kAhead = 8 / kPackets;

  PLUGSMITH_DEVICE void fetch(const Square& square, Packet<T, kWidth> (*taps)[kPackets]) const {
    PLUGSMITH_UNROLL
    for (int index = 0; index < 4 * kPackets; ++index) {
      const int tap = index / kPackets;
      const auto left = static_cast<int32_t>(square.corner + tap / 2 * (square.shape >> 4));
      taps[tap][index % kPackets].fetch_if(square.shape & 1U << tap, texels_[index % kPackets], left, texel_bytes_,
                                           tap % 2 * kTexelBytes);
    }
  }

  int32_t texel_bytes_;
  const T* texels_[kPackets];
  Packet<T, kWidth> fetched_[kAhead][kPackets];
  Vector<float, kWidth> sums_[kPackets] = {};
};

template <class T>
__global__ void __launch_bounds__(kDetrWarps* kWarpSize) attend_detr(Problem problem, const Schedule schedule) {
  constexpr int kHeadBits = kDetrLanes<T>.head_bits;
  constexpr int kImagePlanes = kDetrHeads >> kHeadBits;
  problem.points = kDetrPoints;
  problem.levels = kDetrLevels;
  problem.is_uneven = false;
  problem.references = 1;
  const uint32_t warps = blockDim.x / kWarpSize;
  const uint32_t warp = uniform_warp_index();
  DetrBoard& board = shared_memory<DetrBoard>()[warp];
  auto* levels = reinterpret_cast<Level*>(shared_memory<DetrBoard>() + warps);
  auto* turns = reinterpret_cast<Turn*>(levels + kDetrPoints + schedule.ordered_levels);
  const uint32_t items = fill_tables(problem, schedule, levels, turns) << kHeadBits;
  const uint32_t place = threadIdx.x % kDetrLevels;
  const uint32_t slot = threadIdx.x % kWarpSize / kDetrLevels;
  const auto level = load<Level>(levels + 4 * place);
  struct Item {
    uint32_t image;
    uint32_t head;
    uint32_t row;
  };
  const auto item_at = [&](uint32_t first) {  // A team without an item repeats one, and does not store.
    const uint32_t item = lesser(first + slot, items - 1);
    const auto turn = load<Turn>(turns + (item >> kHeadBits));
    const uint32_t image = turn.plane / kImagePlanes;
    const uint32_t head = turn.plane % kImagePlanes << kHeadBits | (item & ((1U << kHeadBits) - 1));
    return Item{image, head, (image * problem.queries + turn.query) * kDetrHeads + head};
  };
  const auto own_part = [&](const Untyped& tensor, uint32_t row, uint32_t numbers) {
    return advance(static_cast<const T*>(tensor.data) + 4 * numbers * place, row,
                   kDetrPoints * numbers * uint32_t{sizeof(T)});
  };

  for (uint32_t first = warp * kDetrItems; first < items; first += warps * kDetrItems) {
    const auto [image, head, row] = item_at(first);
    constexpr int kParts = sizeof(T) / 2;  // The accesses that a level's locations take
    Vector<uint32_t, 4> locations[kParts];
    PLUGSMITH_UNROLL
    for (int part = 0; part < kParts; ++part) {
      locations[part] = load_once<Vector<uint32_t, 4>>(own_part(problem.locations, row, 2) + 4 * part);
    }
    const auto weights = load_once<Vector<T, 4>>(own_part(problem.weights, row, 1));
    const uint32_t next = item_at(first + warps * kDetrItems).row;
    prefetch(place % 2 == 0 ? own_part(problem.locations, next, 2) : own_part(problem.weights, next, 1));
    DetrSums<T> sums(advance(static_cast<const T*>(problem.value), image * problem.texels, schedule.texel_bytes) +
                         head * kUsualChannels,
                     schedule.texel_bytes);
    PLUGSMITH_UNROLL
    for (int point = 0; point < 4; ++point) {
      const auto& pairs = locations[point * kParts / 4];
      const int at = 2 * point % (8 / kParts);
      board.post(place, slot, level, fmaf(element_of<T>(pairs, at), static_cast<float>(level.width), -0.5F),
                 fmaf(element_of<T>(pairs, at + 1), static_cast<float>(level.height), -0.5F),
                 static_cast<float>(weights[point]));
      sums.add(board, slot);
    }
    if (first + slot < items) {
      sums.write(advance(static_cast<T*>(problem.output), row, kUsualChannels * uint32_t{sizeof(T)}));
    }
  }
}

}  // namespace plugsmith::deform_attention

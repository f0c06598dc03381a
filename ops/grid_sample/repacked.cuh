// The repacked kernels, for inputs too large to stage: one pass moves the channels innermost, and a second samples.
//
// An image's channels are cut into packets of 16 bytes, and those into groups of four; the last may have fewer. The
// workspace is [group][texel][packet]. Neighbouring threads share a pixel, with a packet each, so that a tap is one
// contiguous read. Both passes turn their data round in a tile of shared memory that belongs to one warp, so that the
// planar side is contiguous too.
#pragma once

#include "grid_sample/sampler.cuh"

namespace plugsmith::grid_sample {

constexpr int kRepackedThreads = 128;
constexpr uint32_t kGroupPackets = 4;

template <class T>
constexpr uint32_t kPacketSize = kPacketBytes / sizeof(T);

template <class T>
using Packet = Vector<T, kPacketSize<T>>;

struct RepackedShape {
  uint32_t channels;
  uint32_t packets;
  uint32_t texels;
  uint32_t pixels;
  Divisor<uint32_t> groups_per_image;
};

/// A block's group, which is its y index.
template <class T>
struct Group {
  uint32_t image;
  uint32_t channels;  ///< The channels from the group's first to the image's last
  uint32_t packets;
  uint32_t reciprocal;  ///< 1 / `packets`, in 16 fractional bits: exact for the indices within a tile
  uint64_t plane;       ///< The group's first channel, counted through the batch
  uint64_t start;       ///< The group's first packet in the workspace

  PLUGSMITH_DEVICE explicit Group(const RepackedShape& shape) : image(shape.groups_per_image.divide(blockIdx.y)) {
    const uint32_t first = (blockIdx.y - image * shape.groups_per_image.value()) * kGroupPackets;
    channels = shape.channels - first * kPacketSize<T>;
    packets = lesser(shape.packets - first, uint32_t{kGroupPackets});
    reciprocal = packets == 3 ? 21846 : 65536 >> (packets / 2);
    plane = uint64_t{image} * shape.channels + first * kPacketSize<T>;
    start = (uint64_t{image} * shape.packets + first) * (shape.texels + kSpareRecords);
  }

  /// Which texel or pixel of a tile a packet belongs to.
  PLUGSMITH_DEVICE uint32_t owner_of(uint32_t index) const { return index * reciprocal >> 16; }
};

/// A warp's 32 rows of packets, swizzled so that neither a row nor a column meets a bank twice.
template <class T, uint32_t Columns>
class WarpTile {
 public:
  static constexpr size_t kSharedBytes = size_t{kRepackedThreads} * Columns * kPacketBytes;

  PLUGSMITH_DEVICE WarpTile() : packets_(shared_memory<Packet<T>>() + threadIdx.x / kWarpSize * kWarpSize * Columns) {}
  PLUGSMITH_DEVICE Packet<T>* at(uint32_t row, uint32_t column) const {
    return packets_ + row * Columns + (column ^ (row * Columns / 8 % Columns));
  }

 private:
  Packet<T>* packets_;
};

/// A thread reads `Width` neighbouring texels of every channel in the group. The record after the last is zeros.
/// Without the bound on blocks, the compiler saves registers by splitting the loads into batches, which stall in turn.
template <class T, uint32_t Width>
__global__ void __launch_bounds__(kRepackedThreads, 8)
    repack(const RepackedShape shape, const T* input, Packet<T>* packed) {
  constexpr uint32_t kChannels = kGroupPackets * kPacketSize<T>;
  pdl_trigger();
  const Group<T> group(shape);
  const WarpTile<T, kGroupPackets * Width> tile;
  const uint32_t lane = threadIdx.x % kWarpSize;
  const uint32_t texel = (blockIdx.x * kRepackedThreads + threadIdx.x) * Width;

  // Channels after the last repeat it. Loads that need no test are all in flight at once.
  Vector<T, Width> values[kChannels];
  const T* source = input + group.plane * shape.texels + lesser(texel, shape.texels - Width);
  PLUGSMITH_UNROLL
  for (uint32_t c = 0; c < kChannels; ++c) {
    values[c] = load_once<Vector<T, Width>>(
        advance(source, lesser(c, group.channels - 1), static_cast<uint32_t>(shape.texels * sizeof(T))));
  }
  PLUGSMITH_UNROLL
  for (uint32_t column = 0; column < kGroupPackets * Width; ++column) {
    Packet<T> packet;
    PLUGSMITH_UNROLL
    for (uint32_t c = 0; c < kPacketSize<T>; ++c) {
      packet[c] = values[column % kGroupPackets * kPacketSize<T> + c][column / kGroupPackets];
    }
    store(tile.at(lane, column), packet);
  }
  sync_warp();

  const uint32_t first = texel - lane * Width;
  Packet<T>* target = packed + group.start + uint64_t{first} * group.packets;
  for (uint32_t index = lane; index < kWarpSize * Width * group.packets; index += kWarpSize) {
    const uint32_t owner = group.owner_of(index);
    const auto packet =
        load<Packet<T>>(tile.at(owner / Width, owner % Width * kGroupPackets + index - owner * group.packets));
    if (first + owner < shape.texels) {
      store(target + index, packet);
    } else if (first + owner == shape.texels) {
      store(target + index, Packet<T>{});
    }
  }
}

/// A warp takes 32 pixels. Each lane locates one, then the lanes work through them together, and each stores its own.
template <class T, int Rank, Mode M>
__global__ void __launch_bounds__(kRepackedThreads, 6)
    sample_repacked(const Sampler<Rank, M> sampler, const RepackedShape shape, const Packet<T>* packed, T* output) {
  const Group<T> group(shape);
  const WarpTile<T, kGroupPackets> tile;
  const uint32_t lane = threadIdx.x % kWarpSize;
  const uint32_t pixel = blockIdx.x * kRepackedThreads + threadIdx.x;
  const Position<Rank> mine =
      sampler.locate(sampler.fetch(sampler.entries_of(group.image), lesser(pixel, shape.pixels - 1)));
  pdl_wait();

  PLUGSMITH_NO_UNROLL
  for (uint32_t round = 0; round < group.packets; ++round) {
    const uint32_t index = round * kWarpSize + lane;
    const uint32_t owner = group.owner_of(index);
    const uint32_t column = index - owner * group.packets;
    Position<Rank> position;
    PLUGSMITH_UNROLL
    for (int axis = 0; axis < Rank; ++axis) {
      position.at[axis] = shuffle(mine.at[axis], static_cast<int>(owner));
    }
    const Packet<T>* source = advance(packed + group.start, column);
    const auto read = [&](uint32_t offset) {
      return load<Packet<T>>(advance(source, lesser(offset, shape.texels), group.packets * kPacketBytes));
    };
    store(tile.at(owner, column), interpolate<T, kPacketSize<T>>(sampler, position, read));
  }
  sync_warp();

  T* target = output + group.plane * shape.pixels + pixel;
  const uint32_t channels = pixel < shape.pixels ? group.channels : 0;
  PLUGSMITH_UNROLL
  for (uint32_t column = 0; column < kGroupPackets; ++column) {
    if (column >= group.packets) {
      break;
    }
    const auto packet = load<Packet<T>>(tile.at(lane, column));
    PLUGSMITH_UNROLL
    for (uint32_t c = 0; c < kPacketSize<T>; ++c, target = advance(target, shape.pixels)) {
      if (column * kPacketSize<T> + c < channels) {
        *target = packet[c];
      }
    }
  }
}

template <class T>
bool can_repack(const Problem& problem) {
  const int64_t packets = divide_up(problem.channels, kPacketSize<T>);
  return problem.batch * divide_up(packets, kGroupPackets) <= kMostBlocksInY &&
         problem.batch * packets * (problem.texels() + kSpareRecords) * kPacketBytes <= problem.workspace_bytes;
}

template <class T, uint32_t Width>
Status launch_repack(const Problem& problem, const RepackedShape& shape, uint32_t groups) {
  const Launch config{dim3(divide_up(problem.texels() + 1, kRepackedThreads * Width), groups), kRepackedThreads,
                      WarpTile<T, kGroupPackets * Width>::kSharedBytes, problem.stream};
  return launch(repack<T, Width>, config, shape, static_cast<const T*>(problem.input),
                static_cast<Packet<T>*>(problem.workspace));
}

template <class T, int Rank, Mode M>
Status launch_repacked(const Problem& problem) {
  constexpr uint32_t kPerWord = 4 / sizeof(T);
  const auto packets = static_cast<uint32_t>(divide_up(problem.channels, kPacketSize<T>));
  const RepackedShape shape{static_cast<uint32_t>(problem.channels), packets, static_cast<uint32_t>(problem.texels()),
                            static_cast<uint32_t>(problem.pixels()),
                            Divisor<uint32_t>(divide_up(packets, kGroupPackets))};
  const auto groups = static_cast<uint32_t>(problem.batch * shape.groups_per_image.value());
  const bool in_words = problem.texels() % kPerWord == 0 && is_aligned(problem.input, 4);
  PLUGSMITH_TRY((in_words ? launch_repack<T, kPerWord> : launch_repack<T, 1>)(problem, shape, groups));
  const Launch config{dim3(divide_up(problem.pixels(), kRepackedThreads), groups), kRepackedThreads,
                      WarpTile<T, kGroupPackets>::kSharedBytes, problem.stream, /*use_pdl=*/true};
  return launch(sample_repacked<T, Rank, M>, config, Sampler<Rank, M>(problem), shape,
                static_cast<const Packet<T>*>(problem.workspace), static_cast<T*>(problem.output));
}

}  // namespace plugsmith::grid_sample

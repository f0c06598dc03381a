// The repacked kernels, for inputs too large to stage: one pass moves the channels innermost, and a second samples
// that.
//
// The workspace is [group][texel][Lanes] packets of 16 bytes, where a group is Lanes packets' worth of one image's
// channels. `Lanes` neighbouring threads share a pixel, so a tap is one contiguous read. Both passes turn their data
// round in a tile of shared memory that belongs to one warp, so that the planar side is contiguous too.
#pragma once

#include "grid_sample/sampler.cuh"

namespace plugsmith::grid_sample {

constexpr int kRepackedThreads = 128;

template <class T>
constexpr int kPacketSize = kPacketBytes / sizeof(T);

template <class T>
using Packet = Vector<T, kPacketSize<T>>;

struct RepackedShape {
  uint32_t channels;
  uint32_t texels;
  uint32_t pixels;
  Divisor<uint32_t> groups_per_image;
};

/// A block's group, which is its y index.
struct Group {
  uint32_t image;
  uint32_t channels;  ///< From the group's first to the image's last: there may be fewer than the group has room for.
  uint64_t plane;     ///< Its first channel, counted through the batch.
  uint64_t record;    ///< Its first texel in the workspace.

  PLUGSMITH_DEVICE Group(const RepackedShape& shape, uint32_t size) : image(shape.groups_per_image.divide(blockIdx.y)) {
    const uint32_t first = (blockIdx.y - image * shape.groups_per_image.value()) * size;
    channels = shape.channels - first;
    plane = uint64_t{image} * shape.channels + first;
    record = uint64_t{blockIdx.y} * (shape.texels + kSpareRecords);
  }
};

/// A warp's 32 rows of packets, swizzled so that neither a row nor a column meets a bank twice.
template <class T, int Columns>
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
template <class T, int Lanes, int Width>
__global__ void __launch_bounds__(kRepackedThreads)
    repack(const RepackedShape shape, const T* input, Packet<T>* packed) {
  constexpr int kChannels = Lanes * kPacketSize<T>;
  constexpr int kColumns = Lanes * Width;
  admit_next_kernel();
  const Group group(shape, kChannels);
  const WarpTile<T, kColumns> tile;
  const uint32_t lane = threadIdx.x % kWarpSize;
  const uint32_t texel = (blockIdx.x * kRepackedThreads + threadIdx.x) * Width;

  // Kept as plain words: taking one apart where it is loaded would make each load wait for the one before.
  using Word = std::conditional_t<sizeof(T) * Width == 4, uint32_t, uint16_t>;
  Word words[kChannels];
  const T* source = input + group.plane * shape.texels + texel;
  const uint32_t channels = texel < shape.texels ? group.channels : 0;
  PLUGSMITH_UNROLL
  for (uint32_t c = 0; c < kChannels; ++c, source = advance(source, shape.texels)) {
    words[c] = c < channels ? load_once<Word>(source) : 0;
  }
  PLUGSMITH_UNROLL
  for (int column = 0; column < kColumns; ++column) {
    Packet<T> packet;
    PLUGSMITH_UNROLL
    for (int c = 0; c < kPacketSize<T>; ++c) {
      packet[c] = bit_cast<Vector<T, Width>>(words[column % Lanes * kPacketSize<T> + c])[column / Lanes];
    }
    store(tile.at(lane, column), packet);
  }
  sync_warp();

  const uint32_t first = texel - lane * Width;
  Packet<T>* target = packed + (group.record + first) * Lanes;
  PLUGSMITH_UNROLL
  for (int step = 0; step < kColumns; ++step) {
    const uint32_t index = step * kWarpSize + lane;
    if (first + index / Lanes <= shape.texels) {
      store(target + index, load<Packet<T>>(tile.at(index / kColumns, index % kColumns)));
    }
  }
}

/// A warp takes 32 pixels. Each lane locates one, then the lanes work through them together, and each stores its own.
template <class T, int Rank, Mode M, int Lanes>
__global__ void __launch_bounds__(kRepackedThreads, 6)
    sample_repacked(const Sampler<Rank, M> sampler, const RepackedShape shape, const Packet<T>* packed, T* output) {
  const Group group(shape, Lanes * kPacketSize<T>);
  const WarpTile<T, Lanes> tile;
  const uint32_t lane = threadIdx.x % kWarpSize;
  const uint32_t pixel = blockIdx.x * kRepackedThreads + threadIdx.x;
  const Position<Rank> mine =
      sampler.locate(sampler.fetch(sampler.entries_of(group.image), lesser(pixel, shape.pixels - 1)));
  await_previous_kernel();

  const Packet<T>* source = packed + group.record * Lanes + lane % Lanes;
  const auto read = [&](uint32_t offset) {
    return load<Packet<T>>(advance(source, lesser(offset, shape.texels), uint32_t{Lanes * kPacketBytes}));
  };
  PLUGSMITH_NO_UNROLL
  for (uint32_t owner = lane / Lanes; owner < kWarpSize; owner += kWarpSize / Lanes) {
    Position<Rank> position;
    PLUGSMITH_UNROLL
    for (int axis = 0; axis < Rank; ++axis) {
      position.at[axis] = Lanes == 1 ? mine.at[axis] : shuffle(mine.at[axis], static_cast<int>(owner));
    }
    store(tile.at(owner, lane % Lanes), interpolate<T, kPacketSize<T>>(sampler, position, read));
  }
  sync_warp();

  T* target = output + group.plane * shape.pixels + pixel;
  const uint32_t channels = pixel < shape.pixels ? group.channels : 0;
  PLUGSMITH_UNROLL
  for (uint32_t column = 0; column < Lanes; ++column) {
    const auto packet = load<Packet<T>>(tile.at(lane, column));
    PLUGSMITH_UNROLL
    for (int c = 0; c < kPacketSize<T>; ++c, target = advance(target, shape.pixels)) {
      if (column * kPacketSize<T> + c < channels) {
        *target = packet[c];
      }
    }
  }
}

/// How the repacked kernels would run a problem.
struct RepackedPlan {
  int lanes;
  int64_t groups_per_image;
  int64_t groups;

  RepackedPlan(const Problem& problem, int packet_size)
      : lanes(problem.channels > int64_t{2} * packet_size ? kLongRecord : 1),
        groups_per_image(divide_up(problem.channels, lanes * packet_size)),
        groups(problem.batch * groups_per_image) {}

  bool fits(const Problem& problem) const {
    constexpr int kMostBlocksInY = 65535;
    return groups <= kMostBlocksInY &&
           groups * (problem.texels() + kSpareRecords) * lanes * kPacketBytes <= problem.workspace_bytes;
  }
};

template <class T, int Lanes, int Width>
Status launch_repack(const Problem& problem, const RepackedPlan& plan, const RepackedShape& shape) {
  const Launch config{dim3(divide_up(problem.texels() + 1, kRepackedThreads * Width), plan.groups), kRepackedThreads,
                      WarpTile<T, Lanes * Width>::kSharedBytes, problem.stream};
  return launch(repack<T, Lanes, Width>, config, shape, static_cast<const T*>(problem.input),
                static_cast<Packet<T>*>(problem.workspace));
}

template <class T, int Rank, Mode M, int Lanes>
Status launch_repacked(const Problem& problem, const RepackedPlan& plan) {
  constexpr int kPair = 4 / sizeof(T);
  const RepackedShape shape{static_cast<uint32_t>(problem.channels), static_cast<uint32_t>(problem.texels()),
                            static_cast<uint32_t>(problem.pixels()), Divisor<uint32_t>(plan.groups_per_image)};
  const bool in_pairs = problem.texels() % kPair == 0 && is_aligned(problem.input, 4);
  PLUGSMITH_TRY((in_pairs ? launch_repack<T, Lanes, kPair> : launch_repack<T, Lanes, 1>)(problem, plan, shape));
  const Launch config{dim3(divide_up(problem.pixels(), kRepackedThreads), plan.groups), kRepackedThreads,
                      WarpTile<T, Lanes>::kSharedBytes, problem.stream, /*overlap_previous=*/true};
  return launch(sample_repacked<T, Rank, M, Lanes>, config, Sampler<Rank, M>(problem), shape,
                static_cast<const Packet<T>*>(problem.workspace), static_cast<T*>(problem.output));
}

}  // namespace plugsmith::grid_sample

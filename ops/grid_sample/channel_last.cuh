// The kernel for an input and an output that are channel-last. A thread has one packet of channels of one pixel, so a
// tap is a contiguous read for the pixel's threads, and the output is written in order. Nothing is copied first.
#pragma once

#include "grid_sample/repacked.cuh"

namespace plugsmith::grid_sample {

constexpr int kChannelLastThreads = 256;

/// The grid's y index is the image.
template <class T, int Rank, Mode M>
__global__ void __launch_bounds__(kChannelLastThreads)
    sample_channel_last(const Sampler<Rank, M> sampler, const Divisor<uint32_t> packets, uint32_t texels,
                        uint32_t pixels, uint32_t first_image, const Packet<T>* input, Packet<T>* output) {
  const uint32_t item = blockIdx.x * kChannelLastThreads + threadIdx.x;
  const uint32_t pixel = packets.divide(item);
  if (pixel >= pixels) {
    return;
  }
  const uint32_t image = first_image + blockIdx.y;
  const Position<Rank> position = sampler.locate(sampler.fetch(sampler.entries_of(image), pixel));
  const Packet<T>* source = input + uint64_t{image} * texels * packets.value() + (item - pixel * packets.value());
  const auto read = [&](uint32_t offset) {
    return offset < texels ? load_read_only<Packet<T>>(advance(source, offset, packets.value() * kPacketBytes))
                           : Packet<T>{};
  };
  store(output + uint64_t{image} * pixels * packets.value() + item,
        interpolate<T, kPacketSize<T>>(sampler, position, read));
}

template <class T, int Rank, Mode M>
Status launch_channel_last(const Problem& problem) {
  const int64_t packets = problem.channels / kPacketSize<T>;
  if (std::max(problem.texels(), problem.pixels()) >= 1 << 28 || problem.pixels() * packets >= 1 << 30) {
    return Status::error("a channel-last image must have fewer than 2^28 positions and 16 GB; split it");
  }
  for (int64_t first = 0; first < problem.batch; first += kMostBlocksInY) {
    const dim3 grid(divide_up(problem.pixels() * packets, kChannelLastThreads),
                    std::min<int64_t>(problem.batch - first, kMostBlocksInY));
    PLUGSMITH_TRY(launch(sample_channel_last<T, Rank, M>, {grid, kChannelLastThreads, 0, problem.stream},
                         Sampler<Rank, M>(problem), Divisor<uint32_t>(packets), problem.texels(), problem.pixels(),
                         first, static_cast<const Packet<T>*>(problem.input), static_cast<Packet<T>*>(problem.output)));
  }
  return {};
}

}  // namespace plugsmith::grid_sample

// The direct kernel: taps are read from the input where it lies. It takes any problem, and is the fastest when there
// are few channels or when most of the input is never read.
#pragma once

#include "grid_sample/sampler.cuh"

namespace plugsmith::grid_sample {

constexpr int kDirectThreads = 256;

template <class Index>
struct DirectShape {
  Divisor<Index> pixels;
  Index all_pixels;  ///< The batch is one flat range, because an image may have far fewer pixels than a block.
  Index texels;
  Index channels;
  Index channels_per_block;
};

/// A thread takes one pixel and, `Step` at a time, its block's channels.
template <class T, class Index, int Rank, Mode M, int Step>
__global__ void __launch_bounds__(kDirectThreads)
    sample_direct(const Sampler<Rank, M> sampler, const DirectShape<Index> shape, const T* input, T* output) {
  constexpr int kCount = kTaps<Rank, M>;
  constexpr bool kOnce = Step == 1 && M != Mode::kCubic;  // One channel: a lookup, as in RAFT.
  constexpr auto kBytes = static_cast<Index>(sizeof(T));
  const Index flat = static_cast<Index>(blockIdx.x) * kDirectThreads + threadIdx.x;
  if (flat >= shape.all_pixels) {
    return;
  }
  const Index image = shape.pixels.divide(flat);
  const Index pixel = flat - image * shape.pixels.value();
  const Entry<Rank> entry = sampler.template fetch<kOnce>(sampler.entries_of(image), pixel);

  Index channel = blockIdx.y * shape.channels_per_block;
  const Index end = lesser(channel + shape.channels_per_block, shape.channels);
  const Index plane = image * shape.channels + channel;
  const T* source = advance(input, plane, shape.texels * kBytes);
  T* target = advance(advance(output, pixel), plane, shape.pixels.value() * kBytes);

  Index offsets[kCount];
  float weights[kCount];
  sampler.template for_each_tap<Index>(sampler.locate(entry), [&](int tap, Index offset, float weight) {
    offsets[tap] = offset;
    weights[tap] = weight;
  });

  PLUGSMITH_NO_UNROLL
  for (; channel < end; channel += Step) {
    // All of a step's taps are requested before the first is used.
    T values[Step][kCount];
    PLUGSMITH_UNROLL
    for (int c = 0; c < Step; ++c, source = advance(source, shape.texels)) {
      PLUGSMITH_UNROLL
      for (int tap = 0; tap < kCount; ++tap) {
        const bool wanted = channel + c < end && offsets[tap] < kOutside<Index>;
        values[c][tap] = wanted ? read_input<T, kOnce>(advance(source, offsets[tap])) : T{};
      }
    }
    PLUGSMITH_UNROLL
    for (int c = 0; c < Step; ++c, target = advance(target, shape.pixels.value())) {
      float sum = weights[0] * static_cast<float>(values[c][0]);
      PLUGSMITH_UNROLL
      for (int tap = 1; tap < kCount; ++tap) {
        sum = fmaf(weights[tap], static_cast<float>(values[c][tap]), sum);
      }
      if (channel + c < end) {
        *target = T(sum);
      }
    }
  }
}

template <class T, class Index, int Rank, Mode M, int Step>
Status launch_direct(const Problem& problem, const DeviceLimits& device) {
  // Splitting the channels between blocks repeats the work on the taps, so it stops once the GPU is full twice over.
  const int64_t all_pixels = problem.batch * problem.pixels();
  const int64_t blocks = divide_up(all_pixels, kDirectThreads);
  const int64_t splits = divide_up(int64_t{device.multiprocessors} * 4096 / kDirectThreads, blocks);
  const int64_t channels_per_block = round_up(divide_up(problem.channels, splits), Step);
  const DirectShape<Index> shape{Divisor<Index>(problem.pixels()), static_cast<Index>(all_pixels),
                                 static_cast<Index>(problem.texels()), static_cast<Index>(problem.channels),
                                 static_cast<Index>(channels_per_block)};
  const dim3 grid(blocks, divide_up(problem.channels, channels_per_block));
  return launch(sample_direct<T, Index, Rank, M, Step>, {grid, kDirectThreads, 0, problem.stream},
                Sampler<Rank, M>(problem), shape, static_cast<const T*>(problem.input),
                static_cast<T*>(problem.output));
}

}  // namespace plugsmith::grid_sample

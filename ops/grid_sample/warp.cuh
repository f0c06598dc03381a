// Warping a channel-last image by a flow. Its channels are innermost already, so a tap is one contiguous read.
#pragma once

#include "grid_sample/sampler.cuh"

namespace plugsmith::grid_sample {

constexpr int kWarpThreads = 256;

struct WarpShape {
  uint32_t batch;
  uint32_t pixels;
  Divisor<uint32_t> width;
  Divisor<uint32_t> vectors;  ///< The vectors of one pixel
};

/// A thread takes N channels of one pixel.
template <class T, int N>
__global__ void __launch_bounds__(kWarpThreads)
    warp_by_flow(const Sampler<2, Mode::kLinear> sampler, const WarpShape shape, const Vector<T, N>* input,
                 Vector<T, N>* output) {
  const uint32_t flat = blockIdx.x * kWarpThreads + threadIdx.x;
  const uint32_t pixel = shape.vectors.divide(flat);
  if (pixel >= shape.pixels) {
    return;
  }
  const uint32_t y = shape.width.divide(pixel);
  const uint32_t x = pixel - y * shape.width.value();
  for (uint32_t image = blockIdx.y; image < shape.batch; image += gridDim.y) {
    const Entry<2> flow = sampler.fetch(sampler.entries_of(image), pixel);
    const Position<2> position = sampler.pad(
        {{static_cast<float>(x) - sampler.decode(flow.bits[1]), static_cast<float>(y) - sampler.decode(flow.bits[0])}});
    const uint64_t first = uint64_t{image} * shape.pixels * shape.vectors.value();
    const Vector<T, N>* source = input + first + (flat - pixel * shape.vectors.value());
    const auto read = [&](uint32_t offset) {
      return offset < kOutside<uint32_t> ? load_read_only<Vector<T, N>>(advance(source, offset * shape.vectors.value()))
                                         : Vector<T, N>{};
    };
    store(output + first + flat, interpolate<T, N>(sampler, position, read));
  }
}

template <class T, int N>
Status launch_warp(const Problem& problem) {
  const int64_t vectors = problem.channels / N;
  if (problem.pixels() * vectors >= kOutside<uint32_t>) {
    return Status::error("an image must have fewer than 2^30 elements, but has ", problem.pixels() * problem.channels);
  }
  const WarpShape shape{static_cast<uint32_t>(problem.batch), static_cast<uint32_t>(problem.pixels()),
                        Divisor<uint32_t>(problem.output_extents[0]), Divisor<uint32_t>(vectors)};
  const dim3 grid(divide_up(problem.pixels() * vectors, kWarpThreads), lesser<int64_t>(problem.batch, kMostBlocksInY));
  return launch(warp_by_flow<T, N>, {grid, kWarpThreads, 0, problem.stream}, Sampler<2, Mode::kLinear>(problem), shape,
                static_cast<const Vector<T, N>*>(problem.input), static_cast<Vector<T, N>*>(problem.output));
}

template <class T>
Status run_warp(const Problem& problem) {
  if (problem.batch * problem.channels * problem.pixels() == 0) {
    return {};
  }
  constexpr int kWide = 16 / sizeof(T);
  const bool wide = problem.channels % kWide == 0 && are_aligned(problem.input, problem.output);
  return wide ? launch_warp<T, kWide>(problem) : launch_warp<T, 1>(problem);
}

}  // namespace plugsmith::grid_sample

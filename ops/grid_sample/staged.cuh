// The staged kernel: a block copies a group of whole channels to shared memory, interleaved, and samples them there.
// The input is read in order whatever the grid holds, and one access fetches a tap for the whole group.
#pragma once

#include "grid_sample/sampler.cuh"

namespace plugsmith::grid_sample {

constexpr int kStagedThreads = 1024;  ///< Per multiprocessor, in one block or several.

/// The work is the line of all (group, pixel) pairs, and each block takes one stretch of it.
struct StagedShape {
  uint32_t channels;
  uint32_t texels;
  uint32_t pixels;
  uint32_t groups;
  Divisor<uint32_t> groups_per_image;
  uint32_t span;   ///< A group's length on the line: its pixels, padded so that stretches end where they should.
  uint64_t share;  ///< A stretch's length.
};

/// Copies N channels, reading `Width` neighbouring texels at a time. Channels after the last repeat it.
template <int Width, class T, int N>
PLUGSMITH_DEVICE void stage(const T* planes, uint32_t channels, uint32_t texels, Vector<T, N>* staged) {
  constexpr int kSteps = 16 / N;  // 16 loads in flight per thread
  constexpr int kPerStore = lesser<int>(Width, 16 / sizeof(Vector<T, N>));
  const uint32_t stride = blockDim.x * Width;
  for (uint32_t first = threadIdx.x * Width; first < texels; first += kSteps * stride) {
    Vector<T, Width> values[kSteps][N];
    PLUGSMITH_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      const uint32_t texel = lesser(first + step * stride, texels - Width);
      PLUGSMITH_UNROLL
      for (uint32_t c = 0; c < N; ++c) {
        values[step][c] = load_read_only<Vector<T, Width>>(advance(planes, lesser(c, channels - 1) * texels + texel));
      }
    }
    PLUGSMITH_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      const uint32_t texel = first + step * stride;
      PLUGSMITH_UNROLL
      for (int part = 0; part < Width; part += kPerStore) {
        Vector<T, N * kPerStore> interleaved;
        PLUGSMITH_UNROLL
        for (int i = 0; i < N * kPerStore; ++i) {
          interleaved[i] = values[step][i % N][part + i / N];
        }
        if (texel < texels) {
          store(staged + texel + part, interleaved);
        }
      }
    }
  }
}

template <class T, Mode M, int N>
__global__ void __launch_bounds__(kStagedThreads)
    sample_staged(const Sampler<2, M> sampler, const StagedShape shape, const T* input, T* output) {
  using Texel = Vector<T, N>;
  constexpr int kPixels = M == Mode::kCubic ? 1 : 2;  // Per thread and step: a second hides the first's latency.
  constexpr int kPair = 4 / sizeof(T);
  Texel* staged = shared_memory<Texel>();
  if (threadIdx.x == 0) {
    store(staged + shape.texels, Texel{});  // Where every tap in the zero padding goes.
  }
  const auto read = [&](uint32_t offset) { return load<Texel>(staged + lesser(offset, shape.texels)); };

  const uint64_t start = blockIdx.x * shape.share;
  auto group = static_cast<uint32_t>(start / shape.span);
  auto first = static_cast<uint32_t>(start - uint64_t{group} * shape.span);
  for (uint64_t left = shape.share; left > 0 && group < shape.groups; ++group, first = 0) {
    const auto length = static_cast<uint32_t>(lesser<uint64_t>(left, shape.span - first));
    const uint32_t end = lesser(first + length, shape.pixels);
    left -= length;

    const uint32_t image = shape.groups_per_image.divide(group);
    const uint32_t first_channel = (group - image * shape.groups_per_image.value()) * N;
    const uint32_t channels = shape.channels - first_channel;
    const uint64_t plane = uint64_t{image} * shape.channels + first_channel;
    const char* entries = sampler.entries_of(image);
    const auto fetch = [&](uint32_t pixel) { return sampler.fetch(entries, lesser(pixel, shape.pixels - 1)); };

    // Grid entries are loaded one step ahead; the first step's arrive during the copy.
    Entry<2> next[kPixels];
    PLUGSMITH_UNROLL
    for (int p = 0; p < kPixels; ++p) {
      next[p] = fetch(first + threadIdx.x + p * blockDim.x);
    }
    if (kPair > 1 && shape.texels % kPair == 0 && is_aligned(input, 4)) {
      stage<kPair>(input + plane * shape.texels, channels, shape.texels, staged);
    } else {
      stage<1>(input + plane * shape.texels, channels, shape.texels, staged);
    }
    __syncthreads();

    // A repeated channel stores the same value to the same place again, which is cheaper than a test.
    T* targets[N];
    PLUGSMITH_UNROLL
    for (uint32_t c = 0; c < N; ++c) {
      targets[c] = advance(output + plane * shape.pixels, lesser(c, channels - 1) * shape.pixels);
    }
    for (uint32_t pixel = first + threadIdx.x; pixel < end; pixel += kPixels * blockDim.x) {
      Position<2> positions[kPixels];
      PLUGSMITH_UNROLL
      for (int p = 0; p < kPixels; ++p) {
        positions[p] = sampler.locate(next[p]);
        next[p] = fetch(pixel + (kPixels + p) * blockDim.x);
      }
      PLUGSMITH_UNROLL
      for (int p = 0; p < kPixels; ++p) {
        const Texel result = interpolate<T, N>(sampler, positions[p], read);
        const uint32_t at = pixel + p * blockDim.x;
        PLUGSMITH_UNROLL
        for (int c = 0; c < N; ++c) {
          if (at < end) {
            *advance(targets[c], at) = result[c];
          }
        }
      }
    }
    __syncthreads();
  }
}

/// How the staged kernel would run a problem with `group_size` channels to a group.
struct StagedPlan {
  int64_t shared_bytes;
  int64_t threads = kStagedThreads;
  int64_t groups_per_image;
  int64_t groups;
  int64_t span;
  int64_t share = 0;  ///< Stays 0 if a group does not fit in shared memory.

  StagedPlan(const Problem& problem, const DeviceLimits& device, int group_size, int element_bytes)
      : shared_bytes((problem.texels() + 1) * group_size * element_bytes),
        groups_per_image(divide_up(problem.channels, group_size)),
        groups(problem.batch * groups_per_image),
        span(round_up(problem.pixels(), kWarpSize)) {
    if (shared_bytes > device.shared_bytes) {
      return;
    }
    // Smaller blocks, where several fit and each gets a group, let one copy while another samples.
    const auto slots = [&](int64_t block) { return device.multiprocessors * (kStagedThreads / block); };
    const auto fit = [&](int64_t block) {
      return kStagedThreads / block * (shared_bytes + 1024) <= device.shared_bytes;
    };
    while (threads > 64 && fit(threads / 2) && groups > slots(threads)) {
      threads /= 2;
    }
    const int64_t parts = slots(threads) / groups;
    if (parts * groups * 5 >=
        slots(threads) * 4) {  // Equal parts of a group nearly fill the GPU: no block copies twice.
      share = round_up(divide_up(span, parts), kWarpSize);
      span = round_up(span, share);
    } else if (groups >= slots(threads) * 4 || span <= problem.texels()) {  // Too little to gain from cutting groups.
      share = span;
    } else {
      share = round_up(divide_up(groups * span, slots(threads)), kWarpSize);
    }
  }

  bool fits() const { return share > 0; }
};

template <class T, Mode M, int N>
Status launch_staged(const Problem& problem, const StagedPlan& plan) {
  const StagedShape shape{static_cast<uint32_t>(problem.channels),  static_cast<uint32_t>(problem.texels()),
                          static_cast<uint32_t>(problem.pixels()),  static_cast<uint32_t>(plan.groups),
                          Divisor<uint32_t>(plan.groups_per_image), static_cast<uint32_t>(plan.span),
                          static_cast<uint64_t>(plan.share)};
  const Launch config{dim3(divide_up(plan.groups * plan.span, plan.share)), dim3(plan.threads),
                      static_cast<size_t>(plan.shared_bytes), problem.stream};
  return launch(sample_staged<T, M, N>, config, Sampler<2, M>(problem), shape, static_cast<const T*>(problem.input),
                static_cast<T*>(problem.output));
}

}  // namespace plugsmith::grid_sample

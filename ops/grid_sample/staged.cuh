// The staged kernel: a block copies a group of whole channels to shared memory, interleaved, and samples them there.
// The input is read in order whatever the grid holds, and one access fetches a tap for the whole group.
#pragma once

#include "grid_sample/sampler.cuh"

namespace plugsmith::grid_sample {

constexpr int kStagedThreads = 1024;  ///< The threads of a multiprocessor, in one block or several

/// The work is the line of all (group, pixel) pairs, and each block takes one stretch of it.
struct StagedShape {
  uint32_t channels;
  uint32_t texels;
  uint32_t pixels;
  uint32_t groups;
  Divisor<uint32_t> groups_per_image;
  uint32_t span;   ///< A group's length on the line: its pixels, padded so that stretches end where they should.
  uint64_t share;  ///< A stretch's length.
  bool in_pairs;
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

/// A block's pixels of the group that it has staged. Grid entries are loaded one step ahead of their use. Channels and
/// pixels after the last repeat it, since storing the same value again is cheaper than a test.
template <class T, Mode M, int N>
struct Stretch {
  using Texel = Vector<T, N>;

  const Sampler<2, M>& sampler;
  const Texel* staged;
  uint32_t texels;
  const char* entries;
  uint32_t first;
  uint32_t end;
  T* targets[N];

  PLUGSMITH_DEVICE Texel sample(const Position<2>& position) const {
    return interpolate<T, N>(sampler, position,
                             [&](uint32_t offset) { return load<Texel>(staged + lesser(offset, texels)); });
  }

  /// A thread takes two neighbouring pixels at a time, with one load for the grid and one store per channel.
  PLUGSMITH_DEVICE void sample_in_pairs() const {
    uint32_t pixel = first + 2 * threadIdx.x;
    EntryPair next = sampler.fetch_pair(entries, lesser(pixel, end - 2));
    __syncthreads();
    for (; pixel < end; pixel += 2 * blockDim.x) {
      Position<2> positions[2];
      sampler.locate_pair(next, positions);
      next = sampler.fetch_pair(entries, lesser(pixel + 2 * blockDim.x, end - 2));
      const Texel left = sample(positions[0]);
      const Texel right = sample(positions[1]);
      PLUGSMITH_UNROLL
      for (int c = 0; c < N; ++c) {
        store(advance(targets[c], pixel), Vector<T, 2>{{left[c], right[c]}});
      }
    }
  }

  /// Takes any grid, at any alignment.
  PLUGSMITH_DEVICE void sample_singly() const {
    constexpr int kPixels = M == Mode::kCubic ? 1 : 2;  // Per thread and step: a second hides the first's latency.
    const auto nth = [&](uint32_t pixel, int p) { return lesser(pixel + p * blockDim.x, end - 1); };
    uint32_t pixel = first + threadIdx.x;
    Entry<2> next[kPixels];
    PLUGSMITH_UNROLL
    for (int p = 0; p < kPixels; ++p) {
      next[p] = sampler.fetch(entries, nth(pixel, p));
    }
    __syncthreads();
    for (; pixel < end; pixel += kPixels * blockDim.x) {
      Position<2> positions[kPixels];
      PLUGSMITH_UNROLL
      for (int p = 0; p < kPixels; ++p) {
        positions[p] = sampler.locate(next[p]);
      }
      PLUGSMITH_UNROLL
      for (int p = 0; p < kPixels; ++p) {
        next[p] = sampler.fetch(entries, nth(pixel, kPixels + p));
        const Texel result = sample(positions[p]);
        PLUGSMITH_UNROLL
        for (int c = 0; c < N; ++c) {
          *advance(targets[c], nth(pixel, p)) = result[c];
        }
      }
    }
  }
};

template <class T, Mode M, int N>
__global__ void __launch_bounds__(kStagedThreads)
    sample_staged(const Sampler<2, M> sampler, const StagedShape shape, const T* input, T* output) {
  constexpr int kPerWord = 4 / sizeof(T);
  auto* staged = shared_memory<Vector<T, N>>();
  if (threadIdx.x == 0) {
    store(staged + shape.texels, Vector<T, N>{});  // Where every tap in the zero padding goes.
  }

  const uint64_t start = blockIdx.x * shape.share;
  auto group = static_cast<uint32_t>(start / shape.span);
  auto first = static_cast<uint32_t>(start - uint64_t{group} * shape.span);
  for (uint64_t left = shape.share; left > 0 && group < shape.groups; ++group, first = 0) {
    const auto length = static_cast<uint32_t>(lesser<uint64_t>(left, shape.span - first));
    left -= length;

    const uint32_t image = shape.groups_per_image.divide(group);
    const uint32_t first_channel = (group - image * shape.groups_per_image.value()) * N;
    const uint32_t channels = shape.channels - first_channel;
    const uint64_t plane = uint64_t{image} * shape.channels + first_channel;
    if (kPerWord > 1 && shape.texels % kPerWord == 0 && is_aligned(input, 4)) {
      stage<kPerWord>(input + plane * shape.texels, channels, shape.texels, staged);
    } else {
      stage<1>(input + plane * shape.texels, channels, shape.texels, staged);
    }

    // Both ways of sampling wait for the copy, once they have asked for their first grid entries.
    Stretch<T, M, N> stretch{
        sampler, staged, shape.texels, sampler.entries_of(image), first, lesser(first + length, shape.pixels), {}};
    PLUGSMITH_UNROLL
    for (uint32_t c = 0; c < N; ++c) {
      stretch.targets[c] = advance(output + plane * shape.pixels, lesser(c, channels - 1) * shape.pixels);
    }
    if (M == Mode::kLinear && shape.in_pairs) {
      stretch.sample_in_pairs();
    } else {
      stretch.sample_singly();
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
    // Either every block has an equal part of one group, or the line is cut evenly and most blocks copy once more.
    // Costs are in pixels; copying a texel takes about half as long as sampling one.
    const int64_t copy = problem.texels() / 2;
    const int64_t waves = divide_up(groups, slots(threads));
    const int64_t part = round_up(divide_up(span, greater<int64_t>(slots(threads) / groups, 1)), kWarpSize);
    const int64_t even = round_up(divide_up(groups * span, slots(threads)), kWarpSize);
    if (waves * (copy + part) <= (waves + 1) * copy + even || waves > 4) {
      share = part;
      span = round_up(span, part);
    } else {
      share = even;
    }
    threads = lesser(threads, round_up(greater(share, problem.texels() / 4), kWarpSize));  // None that only wait
  }

  bool fits() const { return share > 0; }
};

template <class T, Mode M, int N>
Status launch_staged(const Problem& problem, const StagedPlan& plan) {
  const StagedShape shape{static_cast<uint32_t>(problem.channels),
                          static_cast<uint32_t>(problem.texels()),
                          static_cast<uint32_t>(problem.pixels()),
                          static_cast<uint32_t>(plan.groups),
                          Divisor<uint32_t>(plan.groups_per_image),
                          static_cast<uint32_t>(plan.span),
                          static_cast<uint64_t>(plan.share),
                          Sampler<2, M>::takes_pairs(problem) && is_aligned(problem.output, 2 * sizeof(T))};
  const Launch config{dim3(divide_up(plan.groups * plan.span, plan.share)), dim3(plan.threads),
                      static_cast<size_t>(plan.shared_bytes), problem.stream};
  return launch(sample_staged<T, M, N>, config, Sampler<2, M>(problem), shape, static_cast<const T*>(problem.input),
                static_cast<T*>(problem.output));
}

}  // namespace plugsmith::grid_sample

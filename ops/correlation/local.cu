// A block takes 8 by 2 pixels at one level. Neighbours' windows overlap, so it multiplies all 16 pixels with each 8
// texels that any of them needs, on tensor cores and straight from global memory. Smooth flow needs about a tenth of
// the loads that the pixels would make alone; scattered centres need more steps, but no other kernel.
//
// All samples of a window have the same fraction, so the dot products are taken at whole texels, and interpolated last.
#include "correlation/problem.h"
#include "plugsmith/device.h"
#include "plugsmith/variants.h"

namespace plugsmith::correlation {
namespace {

constexpr int kColumns = 8;  // Of the block's pixels, and of the texels in one step
constexpr int kPixels = 2 * kColumns;
constexpr int kLocalWarps = 2;  // They take the rows of texels in turn.
constexpr int kVectors = 8;     // Of each pixel in a lane, which makes 256 channels at a time
constexpr int32_t kFar = INT32_MAX / 2 + 1;

using Channels = Vector<uint32_t, 4>;

/// A pixel's window. Axis 0 is x.
struct Window {
  int32_t corner[2] = {kFar, kFar};
  float fraction[2] = {0, 0};
};

/// What a block works on.
struct Patch {
  int64_t image;
  int32_t x;
  int32_t y;
  int level;

  /// The pixel's number in its image, or -1 if it lies outside.
  PLUGSMITH_DEVICE int32_t place_of(const LocalProblem& problem, int pixel) const {
    const int32_t column = x + pixel % kColumns;
    const int32_t row = y + pixel / kColumns;
    return column < problem.width && row < problem.height ? row * problem.width + column : -1;
  }

  PLUGSMITH_DEVICE Window window_of(const LocalProblem& problem, int pixel) const {
    const int32_t place = place_of(problem, pixel);
    Window window;
    PLUGSMITH_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t plane = (2 * image + axis) * problem.height * problem.width;
      const float centre = place < 0 ? INFINITY : problem.centres.real(plane + place) / static_cast<float>(1 << level);
      if (fabsf(centre) < 0x1p24F) {
        window.corner[axis] = static_cast<int32_t>(floorf(centre)) - problem.radius * problem.dilation;
        window.fraction[axis] = centre - floorf(centre);
      }
    }
    return window;
  }
};

/// An odd number, so that the pixels' dot products start in different banks.
PLUGSMITH_HOST_DEVICE int pitch_of(const LocalProblem& problem) { return problem.side() * problem.side() + 1; }

/// The first place from `from` on that some window of the warp covers. Each lane gives where its two start.
PLUGSMITH_DEVICE int32_t next_covered(int32_t from, int32_t upper, int32_t lower, int side) {
  const auto first_of = [&](int32_t start) { return from < start + side ? greater(from, start) : kFar; };
  return -warp_max(-lesser(first_of(upper), first_of(lower)));
}

/// A product does not care about the order of the channels, so a lane's fragments are whole vectors of them.
template <class T, bool IsAligned>
PLUGSMITH_DEVICE void load_channels(const T* tensor, int64_t place, bool exists, int32_t first, int32_t channels,
                                    Channels (&vectors)[kVectors]) {
  PLUGSMITH_UNROLL
  for (int vector = 0; vector < kVectors; ++vector) {
    const int32_t channel = first + 32 * vector + 8 * static_cast<int>(threadIdx.x % 4);
    vectors[vector] = {};
    if (exists && channel < channels) {
      const T* row = tensor + place * channels;
      vectors[vector] =
          (IsAligned ? load_aligned_run<8>(row + channel) : load_run<8>(row, channel, channels)).vectors[0];
    }
  }
}

/// Two accumulators halve the chain of products that wait for each other.
template <class T>
PLUGSMITH_DEVICE FragmentC multiply(const FragmentA (&pixels)[2 * kVectors], const Channels (&texels)[kVectors]) {
  FragmentC sums[2] = {};
  FragmentB halves[2 * kVectors];
  PLUGSMITH_UNROLL
  for (int step = 0; step < 2 * kVectors; ++step) {
    halves[step] = {{texels[step / 2][step % 2 * 2], texels[step / 2][step % 2 * 2 + 1]}};
  }
  multiply_add_each<T, 2 * kVectors>([&](int step) { return Fragments{sums[step % 2], pixels[step], halves[step]}; });
  return {{sums[0][0] + sums[1][0], sums[0][1] + sums[1][1], sums[0][2] + sums[1][2], sums[0][3] + sums[1][3]}};
}

/// Adds the share of 256 channels. Lane 4r + c has the two pixels of column r, and the windows are theirs.
template <class T, bool IsAligned>
PLUGSMITH_DEVICE void add_dots(const LocalProblem& problem, const Patch& patch, const Window (&windows)[2],
                               int32_t first_channel, float* dots) {
  const int column = static_cast<int>(threadIdx.x % kWarpSize / 4);
  FragmentA pixels[2 * kVectors];
  PLUGSMITH_UNROLL
  for (int row = 0; row < 2; ++row) {
    const int32_t place = patch.place_of(problem, row * kColumns + column);
    Channels vectors[kVectors];
    load_channels<T, IsAligned>(static_cast<const T*>(problem.first),
                                patch.image * problem.height * problem.width + place, place >= 0, first_channel,
                                problem.channels, vectors);
    PLUGSMITH_UNROLL
    for (int word = 0; word < 4 * kVectors; ++word) {
      pixels[word / 2][word % 2 * 2 + row] = vectors[word / 4][word % 4];
    }
  }

  const int side = problem.side();
  const int32_t width = problem.width >> patch.level;
  const int64_t level = patch.image * problem.texels_before(problem.levels) + problem.texels_before(patch.level);
  const auto next_row = [&](int32_t y) { return next_covered(y, windows[0].corner[1], windows[1].corner[1], side); };
  for (int32_t y = next_row(0); y < problem.height >> patch.level; y = next_row(y + 1)) {
    if (y % kLocalWarps != static_cast<int>(threadIdx.x / kWarpSize)) {
      continue;
    }
    const int32_t starts[2] = {is_below(y - windows[0].corner[1], side) ? windows[0].corner[0] : kFar,
                               is_below(y - windows[1].corner[1], side) ? windows[1].corner[0] : kFar};
    const auto next_column = [&](int32_t x) { return next_covered(x, starts[0], starts[1], side); };
    for (int32_t x = next_column(0); x < width; x = next_column(x + kColumns)) {
      Channels texels[kVectors];
      load_channels<T, IsAligned>(static_cast<const T*>(problem.second), level + int64_t{y} * width + x + column,
                                  x + column < width, first_channel, problem.channels, texels);
      const FragmentC sums = multiply<T>(pixels, texels);
      PLUGSMITH_UNROLL
      for (int index = 0; index < 4; ++index) {
        const int row = index / 2;
        const int32_t texel = x + static_cast<int>(threadIdx.x % 4) * 2 + index % 2;
        if (is_below(texel - starts[row], side) && texel < width) {
          const int within = (y - windows[row].corner[1]) * side + texel - starts[row];
          dots[(row * kColumns + column) * pitch_of(problem) + within] += sums[index];
        }
      }
    }
  }
}

template <class T>
PLUGSMITH_DEVICE void interpolate(const LocalProblem& problem, const Patch& patch, const float* dots) {
  const int pixel = static_cast<int>(threadIdx.x % kPixels);
  const int32_t place = patch.place_of(problem, pixel);
  const Window window = patch.window_of(problem, pixel);
  const auto mix = [](float a, float b, float fraction) { return fmaf(fraction, b, (1 - fraction) * a); };
  const int side = problem.side();
  const int count = 2 * problem.radius + 1;
  const int outer_step = problem.dilation * (problem.has_x_innermost ? side : 1);
  const int inner_step = problem.dilation * (problem.has_x_innermost ? 1 : side);
  const int64_t plane = int64_t{problem.height} * problem.width;
  T* output = static_cast<T*>(problem.output) + (patch.image * problem.levels + patch.level) * count * count * plane;
  for (int outer = threadIdx.x / kPixels; outer < count && place >= 0; outer += blockDim.x / kPixels) {
    for (int inner = 0; inner < count; ++inner) {
      const float* corner = dots + pixel * pitch_of(problem) + outer * outer_step + inner * inner_step;
      const float upper = mix(corner[0], corner[1], window.fraction[0]);
      const float lower = mix(corner[side], corner[side + 1], window.fraction[0]);
      output[(outer * count + inner) * plane + place] = T(mix(upper, lower, window.fraction[1]));
    }
  }
}

/// The finest level has the most work, and its blocks start first.
template <class T, bool IsAligned>
__global__ void __launch_bounds__(kLocalWarps* kWarpSize) local_kernel(const LocalProblem problem) {
  const uint32_t across = divide_up(problem.width, kColumns);
  const uint32_t down = divide_up(problem.height, 2);
  const Patch patch{blockIdx.x / across / down, static_cast<int32_t>(blockIdx.x % across * kColumns),
                    static_cast<int32_t>(blockIdx.x / across % down * 2), static_cast<int>(blockIdx.y)};
  const int column = static_cast<int>(threadIdx.x % kWarpSize / 4);
  const Window windows[2] = {patch.window_of(problem, column), patch.window_of(problem, kColumns + column)};
  auto* dots = shared_memory<float>();
  for (int index = threadIdx.x; index < kPixels * pitch_of(problem); index += blockDim.x) {
    dots[index] = 0;
  }
  __syncthreads();
  for (int32_t channel = 0; channel < problem.channels; channel += 32 * kVectors) {
    add_dots<T, IsAligned>(problem, patch, windows, channel, dots);
  }
  __syncthreads();
  interpolate<T>(problem, patch, dots);
}

}  // namespace

Status correlate_locally(const LocalProblem& problem, DataType type, Stream stream) {
  const int64_t patches = problem.batch * divide_up(problem.height, 2) * divide_up(problem.width, kColumns);
  const Launch config{dim3(patches, problem.levels), kLocalWarps * kWarpSize,
                      sizeof(float) * kPixels * pitch_of(problem), stream};
  const bool is_aligned = problem.channels % 8 == 0 && are_aligned(problem.first, problem.second);
  return with_compiled_type(type, [&](auto element) {
    using T = decltype(element);
    if constexpr (sizeof(T) == 2) {
      return launch(is_aligned ? local_kernel<T, true> : local_kernel<T, false>, config, problem);
    } else {
      return missing_variant("type");
    }
  });
}

}  // namespace plugsmith::correlation

// The kernel for maxima and for rotated boxes: a thread has one bin of a few channels, and visits each sample.
#pragma once

#include <cmath>

#include "roi_align/pass.cuh"

namespace plugsmith::roi_align {

constexpr int kDirectThreads = 1024;
constexpr int kDirectGroup = 4;

/// Reads one texel. With a signed index into a pointer whose origin is hidden, the address takes one instruction, and
/// else two or three.
template <class T>
PLUGSMITH_DEVICE T read_texel(const T* plane, uint32_t texel) {
#ifdef __CUDA_ARCH__
  asm("" : "+l"(plane));
#endif
  return load_read_only<T>(plane + static_cast<int32_t>(texel));
}

/// The two texels around a place.
struct Neighbours {
  uint32_t low;
  uint32_t high;
  float fraction;

  PLUGSMITH_DEVICE Neighbours(const Axis& axis, float place) {
    const float inside = axis.clamp(place);
    low = static_cast<uint32_t>(inside);
    high = lesser<uint32_t>(low + 1, axis.extent - 1);
    fraction = inside - static_cast<float>(low);
  }
};

/// Combines the sample at (y, x) of each plane with that plane's result.
template <class T>
PLUGSMITH_DEVICE void add_sample(const Region& region, const T* const (&planes)[kDirectGroup], float y, float x,
                                 Pooling pooling, float (&results)[kDirectGroup]) {
  const bool is_near = region.y.reaches(y) && region.x.reaches(x);
  const Neighbours rows(region.y, y);
  const Neighbours columns(region.x, x);
  float terms[kDirectGroup][4];
  PLUGSMITH_UNROLL
  for (int corner = 0; corner < 4; ++corner) {
    const uint32_t texel =
        (corner < 2 ? rows.low : rows.high) * region.x.extent + (corner % 2 == 0 ? columns.low : columns.high);
    const float weight =
        (corner < 2 ? 1 - rows.fraction : rows.fraction) * (corner % 2 == 0 ? 1 - columns.fraction : columns.fraction);
    PLUGSMITH_UNROLL
    for (int channel = 0; channel < kDirectGroup; ++channel) {
      terms[channel][corner] = weight * static_cast<float>(read_texel(planes[channel], texel));
    }
  }
  PLUGSMITH_UNROLL
  for (int channel = 0; channel < kDirectGroup; ++channel) {
    const float(&own)[4] = terms[channel];
    const float value = !is_near                         ? 0
                        : pooling == Pooling::kMaxCorner ? fmaxf(fmaxf(own[0], own[1]), fmaxf(own[2], own[3]))
                                                         : own[0] + own[1] + own[2] + own[3];
    results[channel] = pooling == Pooling::kAverage ? results[channel] + value : fmaxf(results[channel], value);
  }
}

/// A part is a bin.
template <class T>
__global__ void __launch_bounds__(kDirectThreads)
    direct_kernel(const Pass<T> pass, Radix<int32_t> width, Pooling pooling, bool rotated) {
  pdl_wait();
  for (int32_t index = pass.begin() + threadIdx.x; index < pass.end(); index += blockDim.x) {
    const auto item = pass.item(index);
    const Region& region = item.region;
    const T* planes[kDirectGroup];
    float results[kDirectGroup];
    PLUGSMITH_UNROLL
    for (int channel = 0; channel < kDirectGroup; ++channel) {
      planes[channel] = pass.plane(region, item.channel + channel);
      results[channel] = pooling == Pooling::kAverage || region.y.samples == 0 ? 0 : -INFINITY;
    }
    const float top = region.y.start_of(item.part / width);
    const float left = region.x.start_of(item.part % width);
    for (int row = 0; row < region.y.samples; ++row) {
      const float down = top + region.y.offset_of(row);
      PLUGSMITH_NO_UNROLL
      for (int column = 0; column < region.x.samples; ++column) {
        const float across = left + region.x.offset_of(column);
        const float y =
            rotated ? rounded_product(down, region.cosine) - rounded_product(across, region.sine) + region.centre_y
                    : down;
        const float x =
            rotated ? rounded_product(down, region.sine) + rounded_product(across, region.cosine) + region.centre_x
                    : across;
        add_sample(region, planes, y, x, pooling, results);
      }
    }
    const float share = pooling == Pooling::kAverage ? region.y.reciprocal * region.x.reciprocal : 1;
    PLUGSMITH_UNROLL
    for (int channel = 0; channel < kDirectGroup; ++channel) {
      if (item.channel + channel < pass.channels) {
        pass.bins(region, item.channel + channel)[item.part] = static_cast<T>(results[channel] * share);
      }
    }
  }
}

}  // namespace plugsmith::roi_align

// One call of each of this folder's plugins, as the kernels see it.
#pragma once

#include <cstdint>

#include "plugsmith/status.h"
#include "plugsmith/stream.h"

namespace plugsmith::deform_conv {

/// How a window slides along the height or the width. A texel is a position in the input, a pixel one in the output,
/// and a tap one in the window.
struct Axis {
  int32_t texels = 0;
  int32_t pixels = 0;
  int32_t taps = 1;
  int32_t stride = 1;
  int32_t pad = 0;  ///< The padding before the first texel
  int32_t dilation = 1;
};

struct Problem {
  int32_t batch = 0;
  int32_t channels = 0;
  int32_t offset_groups = 1;
  Axis y;
  Axis x;

  const void* input = nullptr;
  const void* offsets = nullptr;
  const void* mask = nullptr;
  void* output = nullptr;
  Stream stream = nullptr;

  int64_t pixels() const { return int64_t{y.pixels} * x.pixels; }
};

/// One call of DeformConv (op.h). The mask and the bias may be null.
struct Convolution : Problem {
  int32_t outputs = 0;
  int32_t groups = 1;
  bool is_channel_last = false;   ///< Whether the input and the output are. They then have 16 bits.
  int32_t offsets_per_pixel = 0;  ///< The padded channels of channel-last offsets, and else 0
  bool has_joined_mask = false;
  float negative_slope = 1;
  const void* weights = nullptr;
  const void* bias = nullptr;

  // Scratch memory: see layout.h.
  void* copy = nullptr;
  void* packed = nullptr;
  float* partial_sums = nullptr;
  int64_t partial_capacity = 0;
};

/// One call of DeformAggregate (op.h).
struct Aggregation : Problem {
  float offset_scale = 1;
  bool remove_center = false;
};

// These are defined in dispatch.cuh and aggregate.cuh, and compiled for one type per source file to build in parallel.

template <class T>
Status convolve(const Convolution& problem);

template <class T>
Status aggregate(const Aggregation& problem);

}  // namespace plugsmith::deform_conv

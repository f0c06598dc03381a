// What the two pooling kernels share: their list of work.
#pragma once

#include "roi_align/regions.cuh"

namespace plugsmith::roi_align {

/// What both pooling kernels are given. Their work is a list: for each group of channels, each region's parts. A block
/// takes one stretch of that.
template <class T>
struct Pass {
  const Region* regions;
  T* output;
  int32_t channels;
  int32_t height;  ///< The output's height
  int32_t width;
  Radix<int32_t> region_count;
  Radix<int32_t> parts;
  int32_t group;  ///< The channels that share a region's taps
  int32_t first_channel;
  int32_t items;
  int32_t items_per_block;

  struct Item {
    Region region;
    int32_t channel;  ///< The first of its group
    int32_t part;
  };

  PLUGSMITH_DEVICE int32_t begin() const { return static_cast<int32_t>(blockIdx.x) * items_per_block; }
  PLUGSMITH_DEVICE int32_t end() const { return lesser(begin() + items_per_block, items); }
  PLUGSMITH_DEVICE Item item(int32_t index) const {
    const int32_t whole = index / parts;
    return {regions[whole % region_count], first_channel + whole / region_count * group, index % parts};
  }

  /// The channels beyond the last read that again.
  PLUGSMITH_DEVICE const T* plane(const Region& region, int32_t channel) const {
    return static_cast<const T*>(region.image) + int64_t{lesser(channel, channels - 1)} * region.texels();
  }
  PLUGSMITH_DEVICE T* bins(const Region& region, int32_t channel) const {
    return output + (int64_t{region.box} * channels + channel) * (height * width);
  }
};

}  // namespace plugsmith::roi_align

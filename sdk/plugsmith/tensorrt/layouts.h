// TensorRT's tensor formats. Each pads the channels to whole vectors, and has a vector, or all channels, innermost.
#pragma once

#include <array>

#include "plugsmith/portability.h"
#include "plugsmith/tensorrt/abi.h"

namespace plugsmith::tensorrt {

struct Layout {
  const char* name;
  abi::Format format;
  int axes;  ///< The channels' axis, counted from the end
  int vector;
  bool is_channel_last;
};

constexpr std::array<Layout, 11> kLayouts = {{
    {"LINEAR", abi::Format{0}, 0, 1, false},
    {"CHW2", abi::Format{1}, 3, 2, false},
    {"HWC8", abi::Format{2}, 3, 8, true},
    {"CHW4", abi::Format{3}, 3, 4, false},
    {"CHW16", abi::Format{4}, 3, 16, false},
    {"CHW32", abi::Format{5}, 3, 32, false},
    {"DHWC8", abi::Format{6}, 4, 8, true},
    {"CDHW32", abi::Format{7}, 4, 32, false},
    {"HWC", abi::Format{8}, 3, 1, true},
    {"HWC16", abi::Format{11}, 3, 16, true},
    {"DHWC", abi::Format{12}, 4, 1, true},
}};

constexpr const Layout& layout_of(abi::Format format) {
  for (const Layout& layout : kLayouts) {
    if (layout.format == format) {
      return layout;
    }
  }
  return kLayouts[0];
}

/// Where the elements of one tensor lie.
class Arrangement {
 public:
  Arrangement(abi::Format format, const int64_t* extents, int rank) {
    const Layout& layout = layout_of(format);
    for (int axis = 0; axis < rank; ++axis) {
      (axis < rank - layout.axes ? outer_ : axis == rank - layout.axes ? channels_ : inner_) *= extents[axis];
    }
    padded_ = (channels_ + layout.vector - 1) / layout.vector * layout.vector;
    run_ = layout.is_channel_last ? padded_ : layout.vector;
  }

  PLUGSMITH_HOST_DEVICE int64_t size() const { return outer_ * channels_ * inner_; }
  PLUGSMITH_HOST_DEVICE int64_t padded_size() const { return outer_ * padded_ * inner_; }

  /// The offset of the element with this row-major index.
  PLUGSMITH_HOST_DEVICE int64_t offset_of(int64_t index) const {
    const int64_t channel = index / inner_ % channels_;
    return index / inner_ / channels_ * padded_ * inner_ + (channel / run_ * inner_ + index % inner_) * run_ +
           channel % run_;
  }

  /// How many elements a channel has, and how far apart they lie.
  int64_t pixels() const { return inner_; }
  int64_t pixel_stride() const { return run_; }

  /// The row-major index at which the channels start that are side by side at `offset`.
  int64_t first_index_near(int64_t offset) const {
    const int64_t padded_channel = offset / (inner_ * run_) * run_;
    return (padded_channel / padded_ * channels_ + padded_channel % padded_) * inner_;
  }

 private:
  int64_t outer_ = 1;
  int64_t channels_ = 1;
  int64_t inner_ = 1;
  int64_t padded_;
  int64_t run_;  ///< How many channels are side by side
};

}  // namespace plugsmith::tensorrt

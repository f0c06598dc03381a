// A grid and a window as attributes: lists with one number for each spatial axis.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "plugsmith/attribute.h"
#include "sparse/geometry.h"

namespace plugsmith::sparse {

using List = std::vector<int32_t>;

constexpr int32_t kLargestExtent = 1 << 30;
constexpr int32_t kMostTaps = 1 << 15;
constexpr int64_t kMostMapEntries = int64_t{1} << 30;
constexpr double kMostKeys = 0x1p62;

inline Status check_list(const char* name, const List& list, size_t length, int32_t least) {
  return expect_list(name, list, length, least, kLargestExtent);
}

/// Copies a list to the last of the three axes.
inline void align(const List& list, int32_t (&axes)[kAxes]) {
  std::copy_backward(list.begin(), list.end(), axes + kAxes);
}

inline Status check_lattice(const char* name, int32_t batch, const List& extents) {
  if (extents.empty() || extents.size() > kAxes) {
    return Status::error("attribute \"", name, "\" must have 1 to 3 numbers, but has ", extents.size());
  }
  PLUGSMITH_TRY(check_list(name, extents, extents.size(), 1));
  PLUGSMITH_TRY(check_list("batch_size", {batch}, 1, 1));
  const double keys = std::accumulate(extents.begin(), extents.end() - 1, (extents.back() + 31.0) * batch,
                                      [](double product, int32_t extent) { return product * extent; });
  return keys < kMostKeys ? Status() : Status::error("the batch times \"", name, "\" must be less than 2^62 cells");
}

inline Lattice lattice_of(int32_t batch, const List& extents) {
  Lattice lattice{static_cast<int>(extents.size()), batch};
  align(extents, lattice.extents);
  return lattice;
}

struct WindowLists {
  List size;
  List stride;
  List padding;
  List dilation;

  /// The window of a submanifold layer.
  static WindowLists centred(const List& size, const List& dilation) {
    WindowLists lists{size, List(size.size(), 1), {}, dilation};
    for (size_t axis = 0; axis < std::min(size.size(), dilation.size()); ++axis) {
      const int64_t padding = int64_t{size[axis]} / 2 * dilation[axis];
      lists.padding.push_back(static_cast<int32_t>(std::clamp<int64_t>(padding, 0, kLargestExtent)));
    }
    return lists;
  }

  /// Positions on the fine grid must stay within 32 bits.
  Status check(const List& coarse) const {
    PLUGSMITH_TRY(check_list("kernel_size", size, coarse.size(), 1));
    PLUGSMITH_TRY(check_list("stride", stride, coarse.size(), 1));
    PLUGSMITH_TRY(check_list("dilation", dilation, coarse.size(), 1));
    PLUGSMITH_TRY(check_list("padding", padding, coarse.size(), 0));
    double taps = 1;
    for (size_t axis = 0; axis < coarse.size(); ++axis) {
      taps *= size[axis];
      if ((coarse[axis] - int64_t{1}) * stride[axis] + int64_t{size[axis]} * dilation[axis] > INT32_MAX) {
        return Status::error("the window must stay below 2^31, but goes beyond that on axis ", axis);
      }
    }
    return taps <= kMostTaps ? Status() : Status::error("the kernel must have at most ", kMostTaps, " taps");
  }

  Window window() const {
    Window window;
    align(size, window.size);
    align(stride, window.stride);
    align(padding, window.padding);
    align(dilation, window.dilation);
    return window;
  }

  /// How many coarse sites one fine site can reach.
  int64_t reach() const {
    int64_t sites = 1;
    for (size_t axis = 0; axis < size.size(); ++axis) {
      const int32_t period = stride[axis] / std::gcd(stride[axis], dilation[axis]);
      sites *= (size[axis] + period - 1) / period;
    }
    return sites;
  }
};

/// The same as WindowLists::centred, without allocating.
inline Window centred_window(const List& size, const List& dilation) {
  Window window;
  for (size_t axis = 0; axis < size.size(); ++axis) {
    const size_t own = axis + kAxes - size.size();
    window.size[own] = size[axis];
    window.dilation[own] = dilation[axis];
    window.padding[own] = size[axis] / 2 * dilation[axis];
  }
  return window;
}

}  // namespace plugsmith::sparse

// The shortest way to a kernel: a thread for each element of a view.
#pragma once

#include <utility>

#include "plugsmith/device.h"
#include "plugsmith/tensor.h"

namespace plugsmith {
namespace detail {

constexpr int kEachThreads = 256;
constexpr int kEachItems = 4;  ///< The items of each thread. On an H100, one is 8 to 18% slower, and eight gain little.

template <class Index, size_t... Axes>
struct Unflattener {
  Divisor<Index> extents[sizeof...(Axes)];

  template <class Body>
  PLUGSMITH_DEVICE void call(const Body& body, Index offset) const {
    Index at[sizeof...(Axes)];
    PLUGSMITH_UNROLL
    for (int axis = sizeof...(Axes) - 1; axis > 0; --axis) {
      const Index outer = extents[axis].divide(offset);
      at[axis] = offset - outer * extents[axis].value();
      offset = outer;
    }
    at[0] = offset;
    body(static_cast<std::make_signed_t<Index>>(at[Axes])...);
  }
};

template <class Index, class Places, class Body>
__global__ void __launch_bounds__(kEachThreads) each_element(Places places, Index count, Body body) {
  const Index first = static_cast<Index>(blockIdx.x) * (kEachThreads * kEachItems) + threadIdx.x;
  PLUGSMITH_UNROLL
  for (int item = 0; item < kEachItems; ++item) {
    if (const Index offset = first + item * kEachThreads; offset < count) {
      places.call(body, offset);
    }
  }
}

template <class Body>
__global__ void only_element(Body body) {
  body();
}

template <class Index, class Body, size_t... Axes>
Status launch_each(const int64_t* extents, int64_t count, Stream stream, const Body& body,
                   std::index_sequence<Axes...> /*axes*/) {
  using Places = Unflattener<Index, Axes...>;
  const dim3 grid(divide_up(count, kEachThreads * kEachItems));
  return launch(each_element<Index, Places, Body>, {grid, kEachThreads, 0, stream},
                Places{{Divisor<Index>(static_cast<Index>(extents[Axes]))...}}, static_cast<Index>(count), body);
}

}  // namespace detail

/// Calls `body` on the device with the indices of each element, in any order. It is `[=] __device__ (int n, ...) {}`.
template <class T, int Rank, class Body>
Status for_each(const View<T, Rank>& view, Stream stream, const Body& body) {
  if constexpr (Rank == 0) {
    return launch(detail::only_element<Body>, {1, 1, 0, stream}, body);
  } else {
    const std::make_index_sequence<Rank> axes;
    return view.size() <= 0          ? Status()
           : view.size() < INT32_MAX ? detail::launch_each<uint32_t>(view.extents, view.size(), stream, body, axes)
                                     : detail::launch_each<uint64_t>(view.extents, view.size(), stream, body, axes);
  }
}

/// The same, for the numbers from 0 to below `count`.
template <class Body>
Status for_each(int64_t count, Stream stream, const Body& body) {
  return for_each(View<char, 1>{nullptr, {count}}, stream, body);
}

}  // namespace plugsmith

// The shortest way to a kernel: a function of each element's indices, or of the inputs' values there.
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

constexpr int kEachVectors = 2;  ///< Those of each thread, where the body is a function of values

/// The body sees 16-bit floats as float.
template <class T>
using Computed = std::conditional_t<std::is_arithmetic_v<T>, T, float>;

template <class Result, int Width, class Body, class... Inputs>
PLUGSMITH_DEVICE Vector<Result, Width> apply_to_lanes(const Body& body, const Vector<Inputs, Width>&... inputs) {
  Vector<Result, Width> results;
  PLUGSMITH_UNROLL
  for (int lane = 0; lane < Width; ++lane) {
    results[lane] = Result(body(static_cast<Computed<Inputs>>(inputs[lane])...));
  }
  return results;
}

template <class T, int Width>
struct LoadedVectors {
  Vector<T, Width> items[kEachVectors];

  PLUGSMITH_DEVICE LoadedVectors(const T* input, int64_t first, int64_t end) {
    PLUGSMITH_UNROLL
    for (int item = 0; item < kEachVectors; ++item) {
      items[item] = load<Vector<T, Width>>(input + lesser(first + item * int64_t{kEachThreads}, end - 1) * Width);
    }
  }
};

template <int Width, class Body, class Result, class... Inputs>
PLUGSMITH_DEVICE void store_results(const Body& body, Result* output, int64_t first, int64_t end,
                                    const LoadedVectors<Inputs, Width>&... inputs) {
  PLUGSMITH_UNROLL
  for (int item = 0; item < kEachVectors; ++item) {
    if (const int64_t vector = first + item * int64_t{kEachThreads}; vector < end) {
      store(output + vector * Width, apply_to_lanes<Result, Width>(body, inputs.items[item]...));
    }
  }
}

/// Takes the vectors from `begin` to `end`. A thread loads all of its own first, since the compiler moves no load
/// across a branch of the body, and even a division has one.
template <int Width, class Body, class Result, class... Inputs>
__global__ void __launch_bounds__(kEachThreads)
    each_vector(int64_t begin, int64_t end, Body body, Result* output, const Inputs*... inputs) {
  const int64_t first = begin + int64_t{blockIdx.x} * (kEachThreads * kEachVectors) + threadIdx.x;
  store_results<Width>(body, output, first, end, LoadedVectors<Inputs, Width>(inputs, first, end)...);
}

template <int Width, class Body, class Result, class... Inputs>
Status launch_vectors(int64_t begin, int64_t end, Stream stream, const Body& body, Result* output,
                      const Inputs*... inputs) {
  const dim3 grid(divide_up(end - begin, kEachThreads * kEachVectors));
  return launch(each_vector<Width, Body, Result, Inputs...>, {grid, kEachThreads, 0, stream}, begin, end, body, output,
                inputs...);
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

/// Sets each element to `body` of the inputs' elements at the same place, as in `[=] __device__ (float a, float b) {}`.
/// All are read and written as vectors.
template <class T, int Rank, class Body, class First, class... Others>
Status for_each(const View<T, Rank>& output, Stream stream, const Body& body, const View<First, Rank>& first,
                const View<Others, Rank>&... others) {
  const int64_t size = output.size();
  if (first.size() != size || ((others.size() != size) || ...)) {
    return Status::error("for_each needs inputs of the output's size, ", size, "; use indices to broadcast");
  }
  constexpr int kWidth = 16 / std::max({sizeof(T), sizeof(First), sizeof(Others)...});
  const int64_t vectors = are_aligned(output.data, first.data, others.data...) ? size / kWidth : 0;
  PLUGSMITH_TRY(detail::launch_vectors<kWidth>(0, vectors, stream, body, output.data, first.data, others.data...));
  return detail::launch_vectors<1>(vectors * kWidth, size, stream, body, output.data, first.data, others.data...);
}

/// The same as the first, for the numbers from 0 to below `count`.
template <class Body>
Status for_each(int64_t count, Stream stream, const Body& body) {
  return for_each(View<char, 1>{nullptr, {count}}, stream, body);
}

}  // namespace plugsmith

// The types of what a user's `enqueue` receives. All can be passed to a kernel, or captured, by value.
#pragma once

#include <string_view>

#include "plugsmith/tensorrt/layouts.h"
#include "plugsmith/user/cuda_names.h"
#include "plugsmith/user/for_each.h"
#include "plugsmith/user/operator.h"

namespace plugsmith {

/// An attribute that has several values. Indexing reaches the first kInline, on the host and in kernels.
template <class T>
struct List {
  static constexpr int kInline = 32;

  explicit List(const std::vector<T>& values) : all(&values), count(static_cast<int>(values.size())) {
    std::copy_n(values.begin(), std::min(count, kInline), first);
  }

  PLUGSMITH_HOST_DEVICE int size() const { return count; }
  PLUGSMITH_HOST_DEVICE T operator[](int index) const {
    return View<const T, 1>{first, {count < kInline ? count : kInline}}(index);
  }

  const std::vector<T>* all;  ///< Every value, for the host only
  int count;
  T first[kInline] = {};
};

/// A tensor that may be quantized, or in one of TensorRT's vectorised layouts. Indices are as for a row-major one.
template <class T, int Rank>
struct FormattedView {
  View<T, Rank> linear;  ///< Its `data` is the raw pointer.
  tensorrt::Arrangement arrangement;
  const char* format;  ///< The format's name, such as "HWC8", for the host only
  float scale;         ///< The quantization scale of int8

  PLUGSMITH_HOST_DEVICE int64_t extent(int axis) const { return linear.extent(axis); }
  PLUGSMITH_HOST_DEVICE int64_t size() const { return linear.size(); }

  template <class... Indices>
  PLUGSMITH_HOST_DEVICE T& operator()(Indices... indices) const {
    return linear.data[arrangement.offset_of(linear.offset_of(indices...))];
  }
};

template <class T, int Rank, class Body>
Status for_each(const FormattedView<T, Rank>& view, Stream stream, const Body& body) {
  return for_each(view.linear, stream, body);
}

/// A shape of another rank is flattened, if `Rank` is 1. Without data, such a view is empty.
template <class T, int Rank, class Void>
View<T, Rank> view_of(Void* data, const Shape& shape) {
  View<T, Rank> view{static_cast<T*>(data), {}};
  for (int axis = 0; axis < Rank && shape.rank() == Rank; ++axis) {
    view.extents[axis] = shape[axis].value();
  }
  if (Rank == 1 && shape.rank() != Rank && data != nullptr) {
    view.extents[0] = shape.volume().value();
  }
  return view;
}

template <class T, int Rank, class Void>
View<T, Rank> view_of(const BasicTensor<Void>& tensor) {
  return view_of<T, Rank>(tensor.data, tensor.shape);
}

template <class T, int Rank, class Void>
FormattedView<T, Rank> formatted_view_of(const BasicTensor<Void>& tensor) {
  const View<T, Rank> view = view_of<T, Rank>(tensor);
  return {view, {tensor.format, view.extents, Rank}, tensorrt::layout_of(tensor.format).name, tensor.scale};
}

/// Packs a tensor by the extent that was found, as TensorRT wants it. `padded` has the bound on that axis.
template <class T, int Rank>
Status pack(const View<T, Rank>& padded, int axis, View<int32_t, 0> count, const Output& output, Stream stream) {
  View<T, 3> rows{padded.data, {1, padded.extent(axis), 1}};
  for (int other = 0; other < Rank; ++other) {
    rows.extents[other < axis ? 0 : 2] *= other == axis ? 1 : padded.extent(other);
  }
  auto* packed = static_cast<T*>(output.data);
  return for_each(rows, stream, [=] __device__(int64_t outer, int64_t row, int64_t inner) {
    if (row < count() && count() <= rows.extent(1)) {
      packed[(outer * count() + row) * rows.extent(2) + inner] = rows(outer, row, inner);
    }
  });
}

/// A launch with <<< >>> returns nothing, so its failure is asked for.
inline Status launch_status() {
#ifdef __CUDACC__
  return detail::status_of(cudaGetLastError());
#else
  return {};
#endif
}

template <class T, int Rank>
T* data_of(const View<T, Rank>& view) {
  return view.data;
}

template <class T, int Rank>
T* data_of(const FormattedView<T, Rank>& view) {
  return view.linear.data;
}

template <class T, int Rank>
Status clear(const View<T, Rank>& view, Stream stream) {
  if (view.size() > 0) {
    cudaMemsetAsync(view.data, 0, view.size() * sizeof(T), stream);
  }
  return launch_status();
}

template <class T, int Rank>
Status clear(const FormattedView<T, Rank>& view, Stream stream) {
  return clear(View<T, 1>{view.linear.data, {view.arrangement.padded_size()}}, stream);
}

}  // namespace plugsmith

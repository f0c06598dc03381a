// What `enqueue` receives: tensors whose type is known at run time, and typed views of them for kernels.
#pragma once

#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>

#include "plugsmith/dim.h"
#include "plugsmith/scalar.h"

#ifndef __CUDACC__
#include "plugsmith/emulator/fault.h"
#endif

namespace plugsmith {

/// How a tensor lies in memory. tensorrt/layouts.h has the others.
enum class Format : int32_t { kLinear };

/// A row-major tensor of known type and rank, passed to kernels by value. The emulator checks every index, and so does
/// the GPU if PLUGSMITH_CHECK_BOUNDS is defined.
template <class T, int Rank>
struct View {
  static constexpr int kStored = std::max(Rank, 1);  ///< The arrays' length, since C++ has no empty arrays

  T* data;
  int64_t extents[kStored];

  PLUGSMITH_HOST_DEVICE int64_t extent(int axis) const { return extents[axis]; }

  PLUGSMITH_HOST_DEVICE int64_t size() const {
    int64_t size = 1;
    for (int axis = 0; axis < Rank; ++axis) {
      size *= extents[axis];
    }
    return size;
  }

  template <class... Indices>
  PLUGSMITH_HOST_DEVICE T& operator()(Indices... indices) const {
    return data[offset_of(indices...)];
  }

  template <class... Indices>
  PLUGSMITH_HOST_DEVICE int64_t offset_of(Indices... indices) const {
    static_assert(sizeof...(Indices) == Rank, "give one index per axis");
    const int64_t index[] = {static_cast<int64_t>(indices)..., 0};
    int64_t offset = 0;
    for (int axis = 0; axis < Rank; ++axis) {
#ifndef __CUDACC__
      if (index[axis] < 0 || index[axis] >= extents[axis]) {
        emulator::fault("overrun: index ", index[axis], " on axis ", axis, ", whose extent is ", extents[axis]);
      }
#elif defined(PLUGSMITH_CHECK_BOUNDS) && defined(__CUDA_ARCH__)
      if (index[axis] < 0 || index[axis] >= extents[axis]) {
        printf("overrun: index %lld on axis %d, whose extent is %lld\n", static_cast<long long>(index[axis]), axis,
               static_cast<long long>(extents[axis]));
        __trap();
      }
#endif
      offset = offset * extents[axis] + index[axis];
    }
    return offset;
  }
};

/// A row-major tensor in device memory. `Void` is `const void` for inputs. An empty tensor's data may be null.
template <class Void>
struct BasicTensor {
  Void* data = nullptr;
  DataType type = DataType::kFloat32;
  Shape shape;
  Format format = Format::kLinear;  ///< The layout: linear unless a signature asks for another
  float scale = 1;                  ///< The quantization scale of int8

  int rank() const { return shape.rank(); }
  int64_t extent(int axis) const { return shape[axis].value(); }
  int64_t size() const { return shape.volume().value(); }

  /// The tensor as a View. Asking for another type or rank than the tensor's is a programming error, which fails the
  /// `enqueue` call.
  template <class T, int Rank>
  auto view() const {
    if (type != data_type_of<T>() || rank() != Rank) {
      throw std::logic_error(std::string("a ") + name_of(type) + shape.text() + " tensor was viewed as " +
                             name_of(data_type_of<T>()) + " of rank " + std::to_string(Rank));
    }
    using Element = std::conditional_t<std::is_const_v<Void>, const T, T>;
    View<Element, Rank> view{static_cast<Element*>(data), {}};
    for (int axis = 0; axis < Rank; ++axis) {
      view.extents[axis] = extent(axis);
    }
    return view;
  }
};

using Input = BasicTensor<const void>;
using Output = BasicTensor<void>;

}  // namespace plugsmith

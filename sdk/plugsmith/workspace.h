// Scratch memory, declared as a formula over extents. The same plan sizes the workspace and, later, divides it.
#pragma once

#include <array>
#include <cstdint>

#include "plugsmith/dim.h"

namespace plugsmith {

/// A buffer's size must never shrink when an extent grows: TensorRT sizes the workspace for the largest shapes only.
class WorkspacePlan {
 public:
  static constexpr int64_t kAlignment = 256;
  static constexpr int kMaxBuffers = 32;

  /// Adds a buffer of `count` elements. Buffers are numbered from 0 in the order of these calls.
  template <class T>
  void add(const Dim& count) {
    const Dim start = end();
    offsets_.at(++buffers_) = start + ceil_div(count * static_cast<int64_t>(sizeof(T)), kAlignment) * kAlignment;
  }

  /// The buffers' bytes, from an aligned start.
  const Dim& end() const { return offsets_.at(buffers_); }

  /// What to ask TensorRT for. It promises no alignment, so a plan that is not empty includes room to align.
  Dim bytes() const { return end() + min(end(), kAlignment); }

  /// Where a buffer lies in `workspace`, for a plan made from numbers.
  void* locate(void* workspace, int buffer) const {
    const uintptr_t padding = -reinterpret_cast<uintptr_t>(workspace) % kAlignment;
    return workspace == nullptr ? nullptr : static_cast<char*>(workspace) + padding + offsets_.at(buffer).value();
  }

  /// How many bytes a buffer has, for a plan made from numbers.
  int64_t capacity(int buffer) const { return offsets_.at(buffer + 1).value() - offsets_.at(buffer).value(); }

 private:
  std::array<Dim, kMaxBuffers + 1> offsets_;
  int buffers_ = 0;
};

}  // namespace plugsmith

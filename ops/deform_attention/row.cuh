// Reads coordinates and weights, whose type is only known at run time.
#pragma once

#include "deform_attention/problem.h"
#include "plugsmith/device.h"

namespace plugsmith::deform_attention {

/// One row of a tensor that is T or float32, as records of N numbers.
template <class T, int N, bool IsAligned>
class Row {
 public:
  PLUGSMITH_DEVICE Row(const Untyped& tensor, uint32_t row, uint32_t records)
      : is_wide_(std::is_same_v<T, float> || tensor.is_wide),
        data_(advance(static_cast<const char*>(tensor.data), row, records * record_bytes())) {}

  PLUGSMITH_DEVICE Vector<float, N> operator[](uint32_t index) const {
    const char* record = advance(data_, index, record_bytes());
    return is_wide_ ? read<float>(record) : read<T>(record);
  }

 private:
  PLUGSMITH_DEVICE uint32_t record_bytes() const { return N * (is_wide_ ? sizeof(float) : sizeof(T)); }

  template <class Stored>
  PLUGSMITH_DEVICE static Vector<float, N> read(const char* record) {
    Vector<Stored, N> stored;
    if constexpr (IsAligned) {
      stored = load_read_only<Vector<Stored, N>>(record);
    }
    Vector<float, N> values;
    PLUGSMITH_UNROLL
    for (int index = 0; index < N; ++index) {
      values[index] =
          static_cast<float>(IsAligned ? stored[index] : load_read_only<Stored>(record + index * sizeof(Stored)));
    }
    return values;
  }

  bool is_wide_;
  const char* data_;
};

/// `Count` consecutive records of N numbers, which are read at once and handed out in turn.
template <class T, int N, int Count>
class Queue {
 public:
  PLUGSMITH_DEVICE void fill(const Untyped& tensor, uint32_t row, uint32_t records, uint32_t first) {
    const T* data = advance(static_cast<const T*>(tensor.data), row, records * N * uint32_t{sizeof(T)});
    held_ = load_read_only<Vector<T, N * Count>>(data + first * N);
  }

  PLUGSMITH_DEVICE Vector<float, N> pop() {
    Vector<float, N> values;
    PLUGSMITH_UNROLL
    for (int index = 0; index < N * Count; ++index) {
      if (index < N) {
        values[index] = static_cast<float>(held_[index]);
      } else {
        held_[index - N] = held_[index];
      }
    }
    return values;
  }

 private:
  Vector<T, N * Count> held_;
};

/// A lane's points of one item. If `Queued` is over 1, it has that many consecutive ones, and takes each once.
template <class T, bool IsAligned, int Queued>
class Points {
 public:
  PLUGSMITH_DEVICE Points(const Problem& problem, uint32_t row, uint32_t place)
      : locations(problem.locations, row, problem.points),
        weights(problem.weights, row, problem.points),
        first_(place * Queued) {
    if constexpr (Queued > 1) {
      own_locations_.fill(problem.locations, row, problem.points, first_);
      own_weights_.fill(problem.weights, row, problem.points, first_);
    }
  }

  /// The lane's point in a round. Without a queue, that is the one that it is `dealt`.
  PLUGSMITH_DEVICE uint32_t index(uint32_t round, uint32_t dealt) const { return Queued > 1 ? first_ + round : dealt; }
  PLUGSMITH_DEVICE Vector<float, 2> location(uint32_t point) {
    return Queued > 1 ? own_locations_.pop() : locations[point];
  }
  PLUGSMITH_DEVICE float weight(uint32_t point) { return (Queued > 1 ? own_weights_.pop() : weights[point])[0]; }

  const Row<T, 2, IsAligned> locations;
  const Row<T, 1, IsAligned> weights;

 private:
  uint32_t first_;
  Queue<T, 2, Queued> own_locations_;
  Queue<T, 1, Queued> own_weights_;
};

}  // namespace plugsmith::deform_attention

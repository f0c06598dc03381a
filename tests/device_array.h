// Memory for kernel tests, on the GPU or the emulator, with no slack in which an overrun could hide.
#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <vector>

#include "plugsmith/device.h"
#include "plugsmith/emulator/guarded_memory.h"

#define ASSERT_OK(expression)                                       \
  do {                                                              \
    const ::plugsmith::Status asserted_status = (expression);       \
    ASSERT_TRUE(asserted_status.ok()) << asserted_status.message(); \
  } while (false)

namespace plugsmith {

/// It starts as all ones. With `skew`, its address is that many elements past an aligned one.
template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(size_t count, size_t skew = 0) : count_(count), skew_(skew) {
#ifdef __CUDACC__
    EXPECT_EQ(cudaMalloc(&base_, bytes()), cudaSuccess);
    cudaMemset(base_, emulator::kPoison, bytes());
#else
    base_ = reinterpret_cast<T*>(memory_.data());
    std::memset(memory_.data(), emulator::kPoison, bytes());
#endif
  }
  explicit DeviceArray(const std::vector<T>& values, size_t skew = 0) : DeviceArray(values.size(), skew) {
    write(0, values);
  }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;

  ~DeviceArray() {
#ifdef __CUDACC__
    cudaFree(base_);
#else
    EXPECT_TRUE(memory_.intact()) << "a kernel wrote outside an array of " << count_;
#endif
  }

  T* data() const { return base_ + skew_; }
  void write(size_t first, const std::vector<T>& values) { copy(data() + first, values.data(), values.size()); }
  std::vector<T> read() const { return read(0, count_); }

  std::vector<T> read(size_t first, size_t count) const {
    std::vector<T> values(count);
    copy(values.data(), data() + first, count);
    return values;
  }

 private:
  size_t bytes() const { return (count_ + skew_) * sizeof(T); }

  static void copy(T* target, const T* source, size_t count) {
#ifdef __CUDACC__
    EXPECT_EQ(cudaMemcpy(target, source, count * sizeof(T), cudaMemcpyDefault), cudaSuccess);
#else
    std::copy_n(source, count, target);
#endif
  }

  size_t count_;
  size_t skew_;
#ifndef __CUDACC__
  emulator::GuardedMemory memory_{bytes(), 16};
#endif
  T* base_ = nullptr;
};

/// Makes the emulator run threads backwards while it lives. The GPU has its own mind.
struct ReverseThreads {
#ifdef __CUDACC__
  explicit ReverseThreads(bool /*reverse*/) {}
#else
  explicit ReverseThreads(bool reverse) {
    emulator::schedule = reverse ? emulator::Schedule::kReverse : emulator::Schedule::kForward;
  }
  ~ReverseThreads() { emulator::schedule = emulator::Schedule::kForward; }
#endif
};

}  // namespace plugsmith

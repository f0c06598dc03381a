// A fibre's stack. They are kept between launches, because mapping a thousand takes longer than most kernels run.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "plugsmith/emulator/guarded_memory.h"

namespace plugsmith::emulator {

class Stack {
 public:
  static constexpr size_t kBytes = 256 << 10;

  Stack() {
    const std::lock_guard<std::mutex> lock(mutex);
    if (spare.empty()) {
      spare.push_back(std::make_unique<GuardedMemory>(kBytes, 4096));
    }
    memory_ = std::move(spare.back());
    spare.pop_back();
  }
  Stack(const Stack&) = delete;
  Stack& operator=(const Stack&) = delete;

  ~Stack() {
    const std::lock_guard<std::mutex> lock(mutex);
    spare.push_back(std::move(memory_));
  }

  void* data() const { return memory_->data(); }

 private:
  static inline std::mutex mutex;
  static inline std::vector<std::unique_ptr<GuardedMemory>> spare;

  std::unique_ptr<GuardedMemory> memory_;
};

}  // namespace plugsmith::emulator

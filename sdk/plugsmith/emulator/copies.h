// One thread's asynchronous copies that have not been waited for.
#pragma once

#include <cstring>
#include <vector>

namespace plugsmith::emulator {

class PendingCopies {
 public:
  void add(void* target, const void* bytes) {
    Copy& copy = copies_.emplace_back(Copy{target, open_group_, {}});
    std::memcpy(copy.bytes, bytes, sizeof copy.bytes);
  }

  void close_group() { ++open_group_; }

  /// Makes the copies of all closed groups but the `latest`.
  void finish(int latest) {
    auto copy = copies_.begin();
    for (; copy != copies_.end() && copy->group < open_group_ - latest; ++copy) {
      std::memcpy(copy->target, copy->bytes, sizeof copy->bytes);
    }
    copies_.erase(copies_.begin(), copy);
  }

 private:
  struct Copy {
    void* target;
    int group;
    char bytes[16];
  };

  std::vector<Copy> copies_;
  int open_group_ = 0;
};

}  // namespace plugsmith::emulator

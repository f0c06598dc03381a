// Memory that shows overruns. Far ones hit an inaccessible page; near ones disturb a known pattern.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>

namespace plugsmith::emulator {

/// Bytes of all ones: NaN in every floating-point type, and -1 in every integer type.
constexpr unsigned char kPoison = 0xff;

/// [closed page][pattern][data][pattern, shorter than the alignment][closed page]
class GuardedMemory {
 public:
  /// Memory between two closed stretches, each of at least `moat` bytes.
  GuardedMemory(size_t bytes, size_t alignment, size_t moat = 1) : bytes_(bytes) {
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    const size_t padded = (bytes + alignment - 1) / alignment * alignment;
    const size_t open = (padded + page - 1) / page * page;
    const size_t closed = (moat + page - 1) / page * page;
    length_ = open + 2 * closed;
    mapping_ = mmap(nullptr, length_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping_ == MAP_FAILED) {
      throw std::bad_alloc();
    }
    first_ = static_cast<unsigned char*>(mapping_) + closed;
    if (open > 0 && mprotect(first_, open, PROT_READ | PROT_WRITE) != 0) {  // qemu refuses a length of 0.
      munmap(mapping_, length_);
      throw std::bad_alloc();
    }
    last_ = first_ + open;
    data_ = last_ - padded;
    std::fill(first_, data_, kPattern);
    std::fill(data_ + bytes_, last_, kPattern);
  }
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;
  ~GuardedMemory() { munmap(mapping_, length_); }

  unsigned char* data() const { return data_; }
  size_t size() const { return bytes_; }

  bool surrounds(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(mapping_) < length_;
  }

  /// Whether nothing has been written just outside the data.
  bool intact() const {
    const auto is_pattern = [](unsigned char byte) { return byte == kPattern; };
    return std::all_of(first_, data_, is_pattern) && std::all_of(data_ + bytes_, last_, is_pattern);
  }

 private:
  static constexpr unsigned char kPattern = 0xfd;

  size_t bytes_;
  size_t length_;
  void* mapping_;
  unsigned char* first_;
  unsigned char* data_;
  unsigned char* last_;
};

}  // namespace plugsmith::emulator

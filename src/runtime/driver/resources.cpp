#include "runtime/driver/resources.h"

#include <dlfcn.h>

#include <map>

#include "plugsmith/tensorrt/abi.h"

namespace plugsmith::runtime {
namespace {

Device* lender = nullptr;
auto& loans = *new std::map<void*, std::unique_ptr<Buffer>>;  // Never freed: the driver may be gone by then.

void* lend(uint64_t bytes) noexcept {
  try {
    std::unique_ptr<Buffer> buffer = lender != nullptr ? lender->allocate(bytes, "memory from the allocator") : nullptr;
    void* address = buffer != nullptr ? buffer->data() : nullptr;
    loans[address] = std::move(buffer);
    return address;
  } catch (const std::exception&) {
    return nullptr;
  }
}

bool take_back(void* address) { return address == nullptr || loans.erase(address) > 0; }

struct OldAllocator {
  virtual void* allocate(uint64_t bytes) noexcept { return lend(bytes); }
  virtual void free(void* address) noexcept { take_back(address); }
  virtual ~OldAllocator() = default;
  virtual void* reallocate() noexcept { return nullptr; }
  virtual bool deallocate(void* address) noexcept { return take_back(address); }
};

struct Allocator : abi::Interface {
  abi::InterfaceInfo info() const noexcept override { return {"IGpuAllocator", 1, 0}; }
  virtual void* allocate(uint64_t bytes) noexcept { return lend(bytes); }
  virtual void* reallocate() noexcept { return nullptr; }
  virtual bool deallocate(void* address) noexcept { return take_back(address); }
  virtual void* allocate_async(uint64_t bytes) noexcept { return lend(bytes); }
  virtual bool deallocate_async(void* address) noexcept { return take_back(address); }
};

}  // namespace

void lend_memory_of(Device* device) { lender = device; }

void* lend_allocator(bool is_before_10) {
  static OldAllocator old_allocator;
  static Allocator allocator;
  return is_before_10 ? static_cast<void*>(&old_allocator) : &allocator;
}

void* lend_handle(void* library, const char* create) {
  static std::map<void*, void*> handles;
  void* function = lender != nullptr && lender->is_gpu() && library != nullptr ? dlsym(library, create) : nullptr;
  if (function != nullptr && !handles.contains(function)) {
    reinterpret_cast<int (*)(void**)>(function)(&handles[function]);
  }
  return handles[function];
}

}  // namespace plugsmith::runtime

#include <cstring>

#include "host/driver/device.h"
#include "plugsmith/emulator/guarded_memory.h"

namespace plugsmith::host {
namespace {

class HostBuffer final : public Buffer {
 public:
  /// Aligned no further than the widest access, so that a read past the end soon meets the closed page.
  explicit HostBuffer(size_t bytes) : memory_(bytes, 16) { std::memset(memory_.data(), emulator::kPoison, bytes); }

  void* data() const override { return memory_.data(); }
  void upload(std::string_view bytes) override { std::memcpy(data(), bytes.data(), bytes.size()); }
  std::string download(size_t bytes) const override { return {static_cast<const char*>(data()), bytes}; }
  bool guards_intact() const override { return memory_.intact(); }

 private:
  emulator::GuardedMemory memory_;
};

class Emulator final : public Device {
 public:
  std::string name() const override { return "emulator"; }
  bool is_gpu() const override { return false; }
  std::unique_ptr<Buffer> allocate(size_t bytes) override { return std::make_unique<HostBuffer>(bytes); }
  Stream stream() const override { return nullptr; }
  void finish() override {}
};

}  // namespace

std::unique_ptr<Device> open_emulator() { return std::make_unique<Emulator>(); }

}  // namespace plugsmith::host

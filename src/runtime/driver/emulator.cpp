#include <array>
#include <csignal>
#include <cstring>
#include <set>

#include "base/error.h"
#include "base/isolate.h"
#include "plugsmith/emulator/guarded_memory.h"
#include "plugsmith/emulator/stream.h"
#include "runtime/driver/device.h"

namespace plugsmith::runtime {
namespace {

class HostBuffer : public Buffer {
 public:
  void upload(std::string_view bytes, size_t offset) override {
    bytes.copy(static_cast<char*>(data()) + offset, bytes.size());
  }
  std::string download(size_t bytes, size_t offset) const override {
    return {static_cast<const char*>(data()) + offset, bytes};
  }
};

class BareBuffer final : public HostBuffer {
 public:
  BareBuffer(size_t bytes, size_t alignment) {
    if (posix_memalign(&data_, alignment, bytes) != 0) {
      throw std::bad_alloc();
    }
  }
  BareBuffer(const BareBuffer&) = delete;
  BareBuffer& operator=(const BareBuffer&) = delete;
  ~BareBuffer() override { std::free(data_); }

  void* data() const override { return data_; }
  void fill(unsigned char /*byte*/) override {}
  bool guards_intact() const override { return true; }

 private:
  void* data_ = nullptr;
};

class GuardedBuffer final : public HostBuffer {
 public:
  GuardedBuffer(size_t bytes, size_t alignment, const std::string& name)
      : memory_(bytes, alignment, std::clamp<size_t>(4 * bytes, 1 << 20, 1 << 28)),
        verdict_(fmt::format("it read or wrote outside {}, of {} bytes", name, bytes)) {
    all().insert(this);
  }
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer() override { all().erase(this); }

  void* data() const override { return memory_.data(); }
  void fill(unsigned char byte) override { std::memset(data(), byte, memory_.size()); }
  bool guards_intact() const override { return memory_.intact(); }

  /// Says what a fatal access hit. The access is then made again, and ends the process.
  static void diagnose(int signal, siginfo_t* info, void* /*context*/) {
    if (signal == SIGBUS && info->si_code == BUS_ADRALN) {
      set_diagnosis("misaligned", "it made a misaligned access");
    } else if (info->si_code == SEGV_MAPERR && reinterpret_cast<uintptr_t>(info->si_addr) < 4096) {
      set_diagnosis("crash", "it followed a null pointer");
    }
    for (const GuardedBuffer* buffer : all()) {
      if (buffer->memory_.surrounds(info->si_addr)) {
        set_diagnosis("overrun", buffer->verdict_);
      }
    }
    std::raise(signal);
  }

 private:
  static std::set<const GuardedBuffer*>& all() {
    static auto& buffers = *new std::set<const GuardedBuffer*>;
    return buffers;
  }

  emulator::GuardedMemory memory_;
  std::string verdict_;
};

class Emulator final : public Device {
 public:
  Emulator(size_t alignment, Memory memory) : alignment_(alignment), memory_(memory) {
    struct sigaction action {};
    action.sa_sigaction = GuardedBuffer::diagnose;
    action.sa_flags = SA_SIGINFO | SA_RESETHAND;
    if (memory == Memory::kGuarded) {
      sigaction(SIGSEGV, &action, nullptr);
      sigaction(SIGBUS, &action, nullptr);
    }
  }

  std::string name() const override { return "emulator"; }
  bool is_gpu() const override { return false; }
  Stream stream(int which) override { return logs_.at(which).stream(); }
  void finish() override {}

  std::unique_ptr<Buffer> allocate(size_t bytes, const std::string& name) override {
    if (memory_ == Memory::kBare) {
      return std::make_unique<BareBuffer>(bytes, alignment_);
    }
    return std::make_unique<GuardedBuffer>(bytes, alignment_, name);
  }

  Recording record(const std::function<void(Stream)>& enqueue) override {
    emulator::StreamLog log;
    enqueue(log.stream());
    return {log.blocking_call != nullptr ? fmt::format("it calls {}", log.blocking_call) : "",
            log.stray_call != nullptr ? log.stray_call : "", nullptr};
  }

 private:
  size_t alignment_;
  Memory memory_;
  std::array<emulator::StreamLog, 2> logs_;
};

}  // namespace

std::unique_ptr<Device> open_emulator(size_t alignment, Memory memory) {
  return std::make_unique<Emulator>(alignment, memory);
}

}  // namespace plugsmith::runtime

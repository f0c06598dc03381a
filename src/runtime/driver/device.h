// Where plugins run: a GPU, or host memory for the emulator's libraries. Every buffer has guards around it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "plugsmith/stream.h"

namespace plugsmith::runtime {

class Buffer {
 public:
  virtual ~Buffer() = default;
  virtual void* data() const = 0;
  virtual void fill(unsigned char byte) = 0;
  virtual void upload(std::string_view bytes, size_t offset = 0) = 0;
  virtual std::string download(size_t bytes, size_t offset = 0) const = 0;
  virtual bool guards_intact() const = 0;
};

/// What came of capturing some work as a CUDA graph.
struct Recording {
  std::string blocker;           ///< Why it could not be captured
  std::string stray;             ///< What is known to have gone to another stream
  std::function<void()> replay;  ///< Null on the emulator, which does the work at once
};

class Device {
 public:
  virtual ~Device() = default;

  /// "NVIDIA H100 80GB HBM3", or "emulator"
  virtual std::string name() const = 0;
  virtual bool is_gpu() const = 0;

  /// `name` is for the message about an access just outside it: "output 0".
  virtual std::unique_ptr<Buffer> allocate(size_t bytes, const std::string& name) = 0;

  /// There are two, which run side by side.
  virtual Stream stream(int which = 0) = 0;

  /// Waits for all work. A kernel's failure is a Fault.
  virtual void finish() = 0;

  virtual Recording record(const std::function<void(Stream)>& enqueue) = 0;
};

class Gpu : public Device {
 public:
  /// Such as 90.
  virtual int architecture() const = 0;

  /// The newest major release of CUDA that the driver serves.
  virtual int newest_cuda() const = 0;

  /// Rises by one for each call of this, and for each other allocation in the process.
  virtual uint64_t count_allocations() = 0;

  /// By all processes.
  virtual int64_t bytes_in_use() = 0;

  /// The median microseconds of the work that `enqueue` queues, replayed as a CUDA graph with a cold L2.
  virtual double time(const std::function<void()>& enqueue) = 0;

  /// The same for a copy that reads and writes `bytes` in all.
  virtual double time_copy(size_t bytes) = 0;
};

/// Bare buffers have no guards and are never filled, so that a sanitizer sees their true edges and state.
enum class Memory { kGuarded, kBare };

/// Buffers are aligned no further than asked, so that a read past the end soon meets a closed page.
std::unique_ptr<Device> open_emulator(size_t alignment, Memory memory = Memory::kGuarded);

/// Null if there is no GPU, or no driver. The program only does this in an isolated child: CUDA does not survive a
/// fork.
std::unique_ptr<Gpu> open_gpu(Memory memory = Memory::kGuarded, int index = 0);

/// Asks a child for the GPU's architecture, once.
std::optional<std::string> probe_gpu();

}  // namespace plugsmith::runtime

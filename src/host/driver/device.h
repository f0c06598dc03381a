// Where plugins run: a GPU, or host memory for the emulator's libraries. Every buffer has guards around it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "plugsmith/stream.h"

namespace plugsmith::host {

class Buffer {
 public:
  virtual ~Buffer() = default;
  virtual void* data() const = 0;
  virtual void upload(std::string_view bytes) = 0;
  virtual std::string download(size_t bytes) const = 0;
  virtual bool guards_intact() const = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  /// "NVIDIA H100 80GB HBM3", or "emulator"
  virtual std::string name() const = 0;
  virtual bool is_gpu() const = 0;

  /// Filled with ones: NaN as any floating-point type.
  virtual std::unique_ptr<Buffer> allocate(size_t bytes) = 0;
  virtual Stream stream() const = 0;

  /// Waits for the stream. A kernel's failure is a Fault.
  virtual void finish() = 0;
};

class Gpu : public Device {
 public:
  /// The median microseconds of the work that `enqueue` queues, replayed as a CUDA graph with a cold L2.
  virtual double time(const std::function<void()>& enqueue) = 0;

  /// The same for a copy that reads and writes `bytes` in all.
  virtual double time_copy(size_t bytes) = 0;
};

std::unique_ptr<Device> open_emulator();

/// The first visible GPU. Null if there is none, or no driver. Only do this in an isolated child: CUDA does not survive
/// a fork.
std::unique_ptr<Gpu> open_gpu();

/// Asks a child for the GPU's architecture.
std::optional<std::string> probe_gpu();

}  // namespace plugsmith::host

// The GPU through the driver's API, found at run time, so that plugsmith builds and starts without CUDA.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.h"
#include "base/isolate.h"
#include "host/driver/device.h"
#include "plugsmith/emulator/guarded_memory.h"

namespace plugsmith::host {
namespace {

constexpr int kOutOfMemory = 2;
constexpr int kMisalignedAddress = 716;
constexpr int kMajorAttribute = 75;
constexpr int kMinorAttribute = 76;

void* driver() {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  return library;
}

/// Arguments must have exactly the types of the driver's prototype.
template <class... Arguments>
int try_call(const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(driver(), name));
  if (function == nullptr) {
    throw Error("the NVIDIA driver has no {}; update it, or use --device cpu", name);
  }
  return function(arguments...);
}

template <class... Arguments>
void call(const char* name, Arguments... arguments) {
  if (const int result = try_call(name, arguments...); result != 0) {
    const char* message = "unknown error";
    try_call("cuGetErrorString", result, &message);
    if (result == kOutOfMemory) {
      throw Error("the GPU is out of memory; free some, or use smaller inputs");
    }
    throw Fault(result == kMisalignedAddress ? "misaligned" : "crash", "CUDA reports \"{}\" in {}", message, name);
  }
}

class GpuBuffer final : public Buffer {
 public:
  explicit GpuBuffer(size_t bytes) : bytes_(bytes) {
    call("cuMemAlloc_v2", &base_, bytes + 2 * kGuardBytes);
    call("cuMemsetD8_v2", base_, kPattern, bytes + 2 * kGuardBytes);
    call("cuMemsetD8_v2", data(), emulator::kPoison, bytes);
  }
  GpuBuffer(const GpuBuffer&) = delete;
  GpuBuffer& operator=(const GpuBuffer&) = delete;
  ~GpuBuffer() override { free_(base_); }

  void* data() const override { return base_ + kGuardBytes; }
  void upload(std::string_view bytes) override { call("cuMemcpyHtoD_v2", data(), bytes.data(), bytes.size()); }
  std::string download(size_t bytes) const override { return read(kGuardBytes, bytes); }

  bool guards_intact() const override {
    return (read(0, kGuardBytes) + read(kGuardBytes + bytes_, kGuardBytes))
               .find_first_not_of(static_cast<char>(kPattern)) == std::string::npos;
  }

 private:
  static constexpr size_t kGuardBytes = 4096;
  static constexpr unsigned char kPattern = 0xfd;

  std::string read(size_t offset, size_t bytes) const {
    std::string copy(bytes, '\0');
    call("cuMemcpyDtoH_v2", copy.data(), base_ + offset, bytes);
    return copy;
  }

  int (*free_)(char*) = reinterpret_cast<int (*)(char*)>(dlsym(driver(), "cuMemFree_v2"));
  size_t bytes_;
  char* base_ = nullptr;
};

class DriverGpu final : public Gpu {
 public:
  DriverGpu() {
    void* context = nullptr;
    call("cuDeviceGet", &device_, 0);
    call("cuDevicePrimaryCtxRetain", &context, device_);  // The one that the libraries' CUDA runtime uses
    call("cuCtxSetCurrent", context);
    call("cuStreamCreate", &stream_, 0U);  // It waits for the copies above, which go on the default stream.
  }

  std::string name() const override {
    std::array<char, 256> name{};
    call("cuDeviceGetName", name.data(), static_cast<int>(name.size() - 1), device_);
    return name.data();
  }

  bool is_gpu() const override { return true; }
  std::unique_ptr<Buffer> allocate(size_t bytes) override { return std::make_unique<GpuBuffer>(bytes); }
  Stream stream() const override { return stream_; }
  void finish() override { call("cuStreamSynchronize", stream_); }

  double time(const std::function<void()>& enqueue) override {
    constexpr size_t kFlushBytes = 256 << 20;
    constexpr int kRepeats = 51;
    const GpuBuffer flush(kFlushBytes);
    void* replay = capture(enqueue);
    std::array<std::array<void*, 2>, kRepeats> events{};
    for (auto& [start, stop] : events) {
      call("cuEventCreate", &start, 0U);
      call("cuEventCreate", &stop, 0U);
      call("cuMemsetD32Async", flush.data(), 0U, kFlushBytes / 4, stream_);
      call("cuEventRecord", start, stream_);
      call("cuGraphLaunch", replay, stream_);
      call("cuEventRecord", stop, stream_);
    }
    finish();
    std::vector<float> milliseconds;
    for (const auto& [start, stop] : events) {
      call("cuEventElapsedTime", &milliseconds.emplace_back(), start, stop);
      call("cuEventDestroy_v2", start);
      call("cuEventDestroy_v2", stop);
    }
    call("cuGraphExecDestroy", replay);
    std::sort(milliseconds.begin(), milliseconds.end());
    return 1e3 * milliseconds[kRepeats / 2];
  }

  double time_copy(size_t bytes) override {
    const size_t half = bytes / 2 + 1;
    const GpuBuffer source(half);
    const GpuBuffer target(half);
    return time([&] { call("cuMemcpyDtoDAsync_v2", target.data(), source.data(), half, stream_); });
  }

  static std::string architecture_of(int device) {
    int major = 0;
    int minor = 0;
    call("cuDeviceGetAttribute", &major, kMajorAttribute, device);
    call("cuDeviceGetAttribute", &minor, kMinorAttribute, device);
    return std::to_string(10 * major + minor);
  }

 private:
  void* capture(const std::function<void()>& enqueue) {
    enqueue();  // Loads the kernels.
    finish();
    void* graph = nullptr;
    void* replay = nullptr;
    call("cuStreamBeginCapture_v2", stream_, 0);
    enqueue();
    call("cuStreamEndCapture", stream_, &graph);
    call("cuGraphInstantiateWithFlags", &replay, graph, uint64_t{0});
    call("cuGraphDestroy", graph);
    return replay;
  }

  int device_ = 0;
  Stream stream_ = nullptr;
};

bool has_gpu() {
  int count = 0;
  return driver() != nullptr && try_call("cuInit", 0U) == 0 && try_call("cuDeviceGetCount", &count) == 0 && count > 0;
}

}  // namespace

std::unique_ptr<Gpu> open_gpu() { return has_gpu() ? std::make_unique<DriverGpu>() : nullptr; }

std::optional<std::string> probe_gpu() {
  const Json architecture = isolate([] { return has_gpu() ? Json(DriverGpu::architecture_of(0)) : Json(); });
  return architecture.is_null() ? std::nullopt : std::optional(architecture.get<std::string>());
}

}  // namespace plugsmith::host

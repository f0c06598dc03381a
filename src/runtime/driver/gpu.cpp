// The GPU through the driver's API, found at run time, so that plugsmith builds and starts without CUDA.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.h"
#include "base/isolate.h"
#include "runtime/driver/calls.h"
#include "runtime/driver/device.h"

namespace plugsmith::runtime {
namespace {

constexpr int kOutOfMemory = 2;
constexpr int kMisalignedAddress = 716;
constexpr int kMajorAttribute = 75;
constexpr int kMinorAttribute = 76;
constexpr int kBufferIdAttribute = 7;
constexpr unsigned kNonBlocking = 1;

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

void expect_success(int result, const char* place) {
  if (result == kOutOfMemory) {
    throw Error("the GPU is out of memory; free some, or use smaller inputs");
  }
  if (result != 0) {
    const char* message = "unknown error";
    try_call("cuGetErrorString", result, &message);
    throw Fault(result == kMisalignedAddress ? "misaligned" : "crash", "CUDA reports \"{}\" in {}", message, place);
  }
}

template <class... Arguments>
void call(const char* name, Arguments... arguments) {
  expect_success(try_call(name, arguments...), name);
}

class GpuBuffer final : public Buffer {
 public:
  explicit GpuBuffer(size_t bytes, Memory memory = Memory::kBare)
      : bytes_(bytes), guard_(memory == Memory::kBare ? 0 : std::clamp<size_t>(bytes / 256 * 256, 4096, 1 << 18)) {
    call("cuMemAlloc_v2", &base_, std::max<size_t>(bytes + 2 * guard_, 1));
    if (guard_ > 0) {
      call("cuMemsetD8_v2", base_, kPattern, bytes + 2 * guard_);
    }
  }
  GpuBuffer(const GpuBuffer&) = delete;
  GpuBuffer& operator=(const GpuBuffer&) = delete;
  ~GpuBuffer() override { free_(base_); }

  void* data() const override { return base_ + guard_; }
  void upload(std::string_view bytes, size_t offset) override {
    call("cuMemcpyHtoD_v2", base_ + guard_ + offset, bytes.data(), bytes.size());
  }
  std::string download(size_t bytes, size_t offset) const override { return read(guard_ + offset, bytes); }

  void fill(unsigned char byte) override {
    if (guard_ > 0) {
      call("cuMemsetD8_v2", data(), byte, bytes_);
    }
  }

  bool guards_intact() const override {
    return (read(0, guard_) + read(guard_ + bytes_, guard_)).find_first_not_of(static_cast<char>(kPattern)) ==
           std::string::npos;
  }

 private:
  static constexpr unsigned char kPattern = 0xfd;

  std::string read(size_t offset, size_t bytes) const {
    std::string copy(bytes, '\0');
    call("cuMemcpyDtoH_v2", copy.data(), base_ + offset, bytes);
    return copy;
  }

  int (*free_)(char*) = reinterpret_cast<int (*)(char*)>(dlsym(driver(), "cuMemFree_v2"));
  size_t bytes_;
  size_t guard_;
  char* base_ = nullptr;
};

class DriverGpu final : public Gpu {
 public:
  DriverGpu(Memory memory, int index) : memory_(memory) {
    void* context = nullptr;
    call("cuDeviceGet", &device_, index);
    call("cuDevicePrimaryCtxRetain", &context, device_);  // The one that the libraries' CUDA runtime uses
    call("cuCtxSetCurrent", context);
    call("cuStreamCreate", &stream_, 0U);  // These two wait for the buffers' copies, which go on the default stream.
    call("cuStreamCreate", &second_, 0U);
    call("cuStreamCreate", &aloof_, kNonBlocking);
  }

  std::string name() const override {
    std::array<char, 256> name{};
    call("cuDeviceGetName", name.data(), static_cast<int>(name.size() - 1), device_);
    return name.data();
  }

  int newest_cuda() const override {
    int version = 0;
    call("cuDriverGetVersion", &version);
    return version / 1000;
  }

  bool is_gpu() const override { return true; }
  int architecture() const override { return architecture_of(device_); }
  Stream stream(int which) override { return which == 0 ? stream_ : second_; }

  std::unique_ptr<Buffer> allocate(size_t bytes, const std::string& /*name*/) override {
    return std::make_unique<GpuBuffer>(bytes, memory_);
  }

  void finish() override {
    const Announcement waiting("the kernels of enqueue");
    expect_success(try_call("cuCtxSynchronize"), "the kernels of enqueue");
  }

  /// Work on the default stream escapes a capture on a stream that does not wait for it, and ends one that does.
  Recording record(const std::function<void(Stream)>& enqueue) override {
    finish();
    Recording recording = capture(aloof_, enqueue);
    if (recording.blocker.empty() && !capture(stream_, enqueue).blocker.empty()) {
      recording.stray = "work on the default stream";
    }
    finish();
    return recording;
  }

  uint64_t count_allocations() override {
    uint64_t id = 0;
    call("cuPointerGetAttribute", &id, kBufferIdAttribute, GpuBuffer(1).data());
    return id;
  }

  int64_t bytes_in_use() override {
    size_t free = 0;
    size_t total = 0;
    call("cuMemGetInfo_v2", &free, &total);
    return static_cast<int64_t>(total - free);
  }

  double time(const std::function<void()>& enqueue) override {
    constexpr size_t kFlushBytes = 256 << 20;
    constexpr int kRepeats = 51;
    const GpuBuffer flush(kFlushBytes);
    enqueue();  // Loads the kernels.
    finish();
    const Recording recording = capture(stream_, [&](Stream /*stream*/) { enqueue(); });
    if (!recording.blocker.empty()) {
      throw Fault("capture", "enqueue cannot be captured in a CUDA graph: {}", recording.blocker);
    }
    std::array<std::array<void*, 2>, kRepeats> events{};
    for (auto& [start, stop] : events) {
      call("cuEventCreate", &start, 0U);
      call("cuEventCreate", &stop, 0U);
      call("cuMemsetD32Async", flush.data(), 0U, kFlushBytes / 4, stream_);
      call("cuEventRecord", start, stream_);
      recording.replay();
      call("cuEventRecord", stop, stream_);
    }
    finish();
    std::vector<float> milliseconds;
    for (const auto& [start, stop] : events) {
      call("cuEventElapsedTime", &milliseconds.emplace_back(), start, stop);
      call("cuEventDestroy_v2", start);
      call("cuEventDestroy_v2", stop);
    }
    std::sort(milliseconds.begin(), milliseconds.end());
    return 1e3 * milliseconds[kRepeats / 2];
  }

  double time_copy(size_t bytes) override {
    const size_t half = bytes / 2 + 1;
    const GpuBuffer source(half);
    const GpuBuffer target(half);
    return time([&] { call("cuMemcpyDtoDAsync_v2", target.data(), source.data(), half, stream_); });
  }

  static int architecture_of(int device) {
    int major = 0;
    int minor = 0;
    call("cuDeviceGetAttribute", &major, kMajorAttribute, device);
    call("cuDeviceGetAttribute", &minor, kMinorAttribute, device);
    return 10 * major + minor;
  }

 private:
  static Recording capture(Stream stream, const std::function<void(Stream)>& enqueue) {
    Recording recording;
    call("cuStreamBeginCapture_v2", stream, 0);
    try {
      enqueue(stream);
    } catch (const Fault& fault) {
      recording.blocker = fmt::format("while it was captured, {}", fault.what());
    }
    void* graph = nullptr;
    if (try_call("cuStreamEndCapture", stream, &graph) != 0) {
      return {"it allocates or synchronises, which ended the capture", "", nullptr};
    }
    void* replay = nullptr;
    call("cuGraphInstantiateWithFlags", &replay, graph, uint64_t{0});
    call("cuGraphDestroy", graph);
    const std::shared_ptr<void> owner(replay, [](void* own) { try_call("cuGraphExecDestroy", own); });
    recording.replay = [=] { call("cuGraphLaunch", owner.get(), stream); };
    return recording;
  }

  int device_ = 0;
  Memory memory_;
  Stream stream_ = nullptr;
  Stream second_ = nullptr;
  Stream aloof_ = nullptr;
};

bool has_gpu() {
  int count = 0;
  return driver() != nullptr && try_call("cuInit", 0U) == 0 && try_call("cuDeviceGetCount", &count) == 0 && count > 0;
}

}  // namespace

std::unique_ptr<Gpu> open_gpu(Memory memory, int index) {
  return has_gpu() ? std::make_unique<DriverGpu>(memory, index) : nullptr;
}

std::optional<std::string> probe_gpu() {
  static const Json architecture =
      isolate([] { return has_gpu() ? Json(std::to_string(DriverGpu::architecture_of(0))) : Json(); });
  return architecture.is_null() ? std::nullopt : std::optional(architecture.get<std::string>());
}

}  // namespace plugsmith::runtime

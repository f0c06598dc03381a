// Launches Triton kernels that were compiled ahead of time. It calls the CUDA driver, which it finds at run time, so it
// needs neither CUDA's headers nor Triton.
#pragma once

#include <dlfcn.h>

#include <array>
#include <cstring>
#include <mutex>
#include <set>
#include <vector>

#include "plugsmith/dim.h"
#include "plugsmith/scalar.h"
#include "plugsmith/status.h"
#include "plugsmith/stream.h"

namespace plugsmith::triton {

/// Triton specializes a kernel on pointers and integers that are multiples of this.
constexpr int kDivisibility = 16;

/// Picks the overload for one combination of a spec's types.
template <class... T>
struct Types {};

/// One cubin of a kernel.
struct Variant {
  int architecture;
  int config;       ///< Its autotune configuration
  bool is_aligned;  ///< Whether it was specialized on multiples of 16
  int threads;
  int shared_bytes;
  std::vector<int64_t> constants;  ///< The values of the constexpr parameters that differ among variants
  const char* cubin;
};

/// A launch's arguments, in the order of the kernel's parameters. Those that are compiled in are left out.
class Parameters {
 public:
  static constexpr int kMost = 128;

  /// If `is_specialized`, aligned variants assume that the value is a multiple of 16.
  void add_pointer(const void* pointer, bool is_specialized) {
    is_aligned_ &= !is_specialized || reinterpret_cast<uintptr_t>(pointer) % kDivisibility == 0;
    add(pointer);
  }

  template <class T>
  Status add_integer(const char* name, const Dim& number, bool is_specialized) {
    const int64_t value = number.value();
    if (static_cast<int64_t>(static_cast<T>(value)) != value) {
      return Status::error("the Triton parameter ", name, " cannot hold ", value, "; annotate it as tl.int64");
    }
    is_aligned_ &= !is_specialized || value % kDivisibility == 0;
    add(static_cast<T>(value));
    return {};
  }

  template <class T>
  void add(T value) {
    std::memcpy(&values_.at(count_++), &value, sizeof(T));
  }

  bool is_aligned() const { return is_aligned_; }

  /// Triton appends pointers to scratch memory, which these kernels do not use. They get the zeros that follow.
  std::array<void*, kMost> addresses() {
    std::array<void*, kMost> all{};
    for (int index = 0; index < kMost; ++index) {
      all.at(index) = &values_.at(index);
    }
    return all;
  }

 private:
  std::array<uint64_t, kMost> values_{};
  int count_ = 0;
  bool is_aligned_ = true;
};

/// The driver's functions, and the values of its enumerations, as in cuda.h.
class Driver {
 public:
  static constexpr int kMajor = 75;
  static constexpr int kMinor = 76;
  static constexpr int kSharedBytesOptIn = 97;
  static constexpr int kMaxDynamicSharedBytes = 8;

  template <class... Arguments>
  class Function {
   public:
    explicit Function(const char* name) : name_(name), address_(find(name)) {}

    Status operator()(Arguments... arguments) const {
      if (address_ == nullptr) {
        return Status::error("a Triton kernel needs ", name_, ", and so a GPU with a driver for CUDA 12 or later");
      }
      const int result = reinterpret_cast<int (*)(Arguments...)>(address_)(arguments...);
      return result == 0 ? Status() : Status::error("CUDA: ", name_, " failed with the error ", result);
    }

   private:
    const char* name_;
    void* address_;
  };

  static const Driver& get() {
    static const Driver driver;
    return driver;
  }

  Function<int*> current_device{"cuCtxGetDevice"};
  Function<int*, int, int> device_attribute{"cuDeviceGetAttribute"};
  Function<void**, const void*, void*, void*, unsigned, void*, void*, unsigned> load{"cuLibraryLoadData"};
  Function<void**, void*, const char*> find_kernel{"cuLibraryGetKernel"};
  Function<int, int, void*, int> set_attribute{"cuKernelSetAttribute"};
  Function<void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream, void**, void**> launch{
      "cuLaunchKernel"};

 private:
  static void* find([[maybe_unused]] const char* name) {
#ifdef PLUGSMITH_EMULATOR
    return nullptr;  // Its tensors are in the host's memory.
#else
    static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
    return library != nullptr ? dlsym(library, name) : nullptr;
#endif
  }
};

/// All variants of a kernel for one combination of types. Each is loaded when it is first launched.
class Kernel {
 public:
  /// Of the variants that can serve a call, the earlier is the better.
  Kernel(const char* name, int configs, std::vector<Variant> variants)
      : name_(name), configs_(configs), variants_(std::move(variants)), loaded_(variants_.size()) {}

  /// Picks the variant for this GPU and these arguments. `suits` judges a variant's constants, and `need` says in words
  /// what it asks for. If the tactic's configuration needs more shared memory than the GPU has, another stands in.
  template <class Suits>
  Status select(int tactic, const Parameters& parameters, const Suits& suits, const char* need,
                const Variant*& chosen) const {
    Gpu gpu;
    PLUGSMITH_TRY(gpu.read());
    bool has_code = false;
    bool has_constants = false;
    chosen = nullptr;
    for (const Variant& variant : variants_) {
      has_code |= gpu.runs(variant.architecture);
      if (!gpu.runs(variant.architecture) || !suits(variant.constants) ||
          (variant.is_aligned && !parameters.is_aligned())) {
        continue;
      }
      if (chosen != nullptr && variant.is_aligned != chosen->is_aligned) {
        break;  // Another configuration with vectors is better than this one without.
      }
      has_constants = true;
      if (variant.shared_bytes <= gpu.shared_bytes && variant.config == std::max(tactic - 1, 0) % configs_) {
        chosen = &variant;
        return {};
      }
      if (variant.shared_bytes <= gpu.shared_bytes && chosen == nullptr) {
        chosen = &variant;
      }
    }
    if (!has_code) {
      return Status::error("the library has no code of ", name_, " for this GPU; build it again with --arch ",
                           gpu.architecture);
    }
    if (!has_constants) {
      return Status::misfit(name_, " needs ", need, ", but was compiled for no such value; add one to one_of");
    }
    return chosen != nullptr ? Status()
                             : Status::error(name_, " needs more than this GPU's ", gpu.shared_bytes,
                                             " bytes of shared memory; give it smaller blocks or fewer stages");
  }

  /// An empty grid does nothing.
  Status launch(const Variant& variant, const std::array<Dim, 3>& grid, Parameters& parameters, Stream stream) {
    const int64_t x = grid[0].value();
    const int64_t y = grid[1].value();
    const int64_t z = grid[2].value();
    if (x <= 0 || y <= 0 || z <= 0) {
      return {};
    }
    if (x > INT32_MAX || y > UINT16_MAX || z > UINT16_MAX) {
      return Status::error("CUDA's grids are at most 2147483647 x 65535 x 65535, but that of ", name_, " is ", x, " x ",
                           y, " x ", z, "; put the long extent first");
    }
    void* kernel = nullptr;
    PLUGSMITH_TRY(load(variant, kernel));
    return Driver::get().launch(kernel, x, y, z, variant.threads, 1, 1, variant.shared_bytes, stream,
                                parameters.addresses().data(), nullptr);
  }

 private:
  struct Gpu {
    int architecture = 0;
    int shared_bytes = 0;

    Status read() {
      const Driver& driver = Driver::get();
      int device = 0;
      int major = 0;
      int minor = 0;
      PLUGSMITH_TRY(driver.current_device(&device));
      PLUGSMITH_TRY(driver.device_attribute(&major, Driver::kMajor, device));
      PLUGSMITH_TRY(driver.device_attribute(&minor, Driver::kMinor, device));
      architecture = 10 * major + minor;
      return driver.device_attribute(&shared_bytes, Driver::kSharedBytesOptIn, device);
    }

    /// A cubin serves later GPUs of its major version. From sm_90 on, Triton's are specific to one architecture.
    bool runs(int compiled) const {
      return compiled == architecture ||
             (compiled < 90 && compiled / 10 == architecture / 10 && compiled < architecture);
    }
  };

  struct Loaded {
    void* kernel = nullptr;
    std::set<int> devices;  ///< Those on which it may use its shared memory
  };

  Status load(const Variant& variant, void*& kernel) {
    const Driver& driver = Driver::get();
    const std::lock_guard<std::mutex> lock(mutex_);
    Loaded& loaded = loaded_[&variant - variants_.data()];
    if (loaded.kernel == nullptr) {
      void* library = nullptr;
      PLUGSMITH_TRY(driver.load(&library, variant.cubin, nullptr, nullptr, 0, nullptr, nullptr, 0));
      PLUGSMITH_TRY(driver.find_kernel(&loaded.kernel, library, name_));
    }
    int device = 0;
    PLUGSMITH_TRY(driver.current_device(&device));
    if (loaded.devices.count(device) == 0) {
      PLUGSMITH_TRY(driver.set_attribute(Driver::kMaxDynamicSharedBytes, variant.shared_bytes, loaded.kernel, device));
      loaded.devices.insert(device);
    }
    kernel = loaded.kernel;
    return {};
  }

  const char* name_;
  int configs_;
  std::vector<Variant> variants_;
  std::vector<Loaded> loaded_;
  std::mutex mutex_;
};

}  // namespace plugsmith::triton

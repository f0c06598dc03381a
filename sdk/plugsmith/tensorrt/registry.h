// Finds the global plugin registry of whichever TensorRT is in the process, without linking to it.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "plugsmith/tensorrt/abi.h"
#include "plugsmith/tensorrt/errors.h"

namespace plugsmith::tensorrt {

/// What a plugin for TensorRT 8 says that it was built for: the release that loaded it, whose layouts it has.
inline int32_t release_in_use = 8000;

class Registry {
 public:
  /// Finds the registries in this process. Python's wheels load TensorRT with RTLD_LOCAL, so its symbols can be found
  /// only through its own handle.
  static std::vector<Registry> find_all(bool is_legacy) {
    if (is_legacy) {  // Before 8.6 there is no other route, and a library that links to TensorRT would load it too.
      dlopen("libnvinfer.so.8", RTLD_LAZY);
    }
    std::vector<std::string> paths;
    dl_iterate_phdr(
        [](dl_phdr_info* object, size_t /*size*/, void* found) {
          static_cast<std::vector<std::string>*>(found)->emplace_back(object->dlpi_name);
          return 0;
        },
        &paths);

    std::vector<Registry> registries;
    for (const std::string& path : paths) {
      const std::string_view file = std::string_view(path).substr(path.rfind('/') + 1);
      const bool rtx = file.rfind("libtensorrt_rtx.so", 0) == 0;
      if (!rtx && file.rfind("libnvinfer.so", 0) != 0 && file.rfind("libnvinfer_lean.so", 0) != 0) {
        continue;
      }
      // The handle is never closed, so that the registry outlives the creators in it.
      void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
      if (library == nullptr) {
        continue;
      }
      const auto get_version = reinterpret_cast<int32_t (*)()>(dlsym(library, "getInferLibVersion"));
      const auto get_registry = reinterpret_cast<void* (*)()>(dlsym(library, "getPluginRegistry"));
      if (get_version == nullptr || get_registry == nullptr) {
        continue;
      }
      const Slots slots = slots_for(get_version(), rtx);
      const std::string release = "TensorRT " + std::to_string(get_version());
      if (slots.remove == 0) {
        error_handler((release + " is a release whose registry this library does not know, so it registers nothing by "
                                 "itself; load it with loadLibrary or --dynamicPlugins")
                          .c_str());
      } else if (slots.is_legacy != is_legacy) {
        error_handler((release + " cannot use this library; have plugsmith build it with --trt installed").c_str());
      } else if (void* registry = get_registry(); registry != nullptr) {
        registries.push_back(Registry(registry, slots));
        release_in_use = is_legacy ? get_version() : release_in_use;
      }
    }
    return registries;
  }

  bool add(void* creator, const char* name_space) const {
    return method<bool (*)(void*, void*, const char*)>(slots_.add)(registry_, creator, name_space);
  }

  void remove(void* creator) const { method<bool (*)(void*, void*)>(slots_.remove)(registry_, creator); }

 private:
  /// Where registerCreator and deregisterCreator are in the virtual table. A wrong slot crashes, or pretends to work.
  struct Slots {
    int add = 0;
    int remove = 0;
    bool is_legacy = false;
  };

  static Slots slots_for(int32_t version, bool rtx) {
    const int32_t release = version / 100;  // 1016 for 10.16
    if (!rtx && version >= 8000 && version < 10000) {
      return {0, version == 8600 ? 11 : 7, true};  // 8.6.0 alone has its new functions before the old.
    }
    if (rtx ? release == 104 : release / 100 == 10) {
      return {12, 15};
    }
    if (rtx ? release >= 105 && release <= 107 : release / 100 == 11) {
      return {8, 11};
    }
    return {};
  }

  Registry(void* registry, Slots slots) : registry_(registry), slots_(slots) {}

  template <class Function>
  Function method(int slot) const {
    return reinterpret_cast<Function>((*static_cast<void***>(registry_))[slot]);
  }

  void* registry_;
  Slots slots_;
};

}  // namespace plugsmith::tensorrt

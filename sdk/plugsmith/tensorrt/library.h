// Makes a shared library of operators. Write this once, in one source file:
//
//   PLUGSMITH_LIBRARY("my_namespace", FirstOperator, SecondOperator)
//
// The library then loads by both of TensorRT's routes. After a plain dlopen it registers its creators itself. When a
// registry asks for them instead (loadLibrary), it first takes them back, because one creator that is already
// registered makes TensorRT refuse the whole library.
#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "plugsmith/generated.h"
#include "plugsmith/tensorrt/plugin.h"
#include "plugsmith/tensorrt/registry.h"

#ifdef PLUGSMITH_EMULATOR
#include "plugsmith/emulator/scheduler.h"
#endif

namespace plugsmith::tensorrt {

template <template <class> class CreatorOf, class... Ops>
class Library {
 public:
  Library(const char* name_space, bool is_legacy) {
    const std::vector<Registry> registries = Registry::find_all(is_legacy);
    (add(name_space, Ops()), ...);
    for (const Registry& registry : registries) {
      for (void* creator : creators_) {
        if (registry.add(creator, name_space)) {
          registered_.emplace_back(registry, creator);
        }
      }
    }
  }
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() { withdraw(); }

  void* const* hand_over(int32_t& count) {
    withdraw();
    count = static_cast<int32_t>(creators_.size());
    return creators_.data();
  }

  bool needs_gpu(void* creator) const { return only_for_gpu_.count(creator) > 0; }

 private:
  template <class Op>
  void add(const char* name_space, const Op& prototype) {
    creators_.push_back(owned_.emplace_back(std::make_shared<CreatorOf<Op>>(name_space, prototype)).get());
    if constexpr (Op::kNeedsGpu) {
      only_for_gpu_.insert(creators_.back());
    }
  }

  template <const Definition& Plugin>
  void add(const char* name_space, Defined<Plugin> /*plugin*/) {
    add(name_space, Generated(&Plugin));
  }

  template <const Definition* const* Plugins>
  void add(const char* name_space, AllDefined<Plugins> /*plugins*/) {
    for (const Definition* const* plugin = Plugins; *plugin != nullptr; ++plugin) {
      add(name_space, Generated(*plugin));
    }
  }

  void withdraw() {
    const std::lock_guard<std::mutex> lock(mutex_);
    for (const auto& [registry, creator] : registered_) {
      registry.remove(creator);
    }
    registered_.clear();
  }

  std::vector<std::shared_ptr<void>> owned_;
  std::vector<void*> creators_;
  std::set<void*> only_for_gpu_;
  std::vector<std::pair<Registry, void*>> registered_;
  std::mutex mutex_;
};

}  // namespace plugsmith::tensorrt

#define PLUGSMITH_EXPORT extern "C" __attribute__((visibility("default")))

// Only the emulator's library has this function, which is also how a host tells the two apart.
#ifdef PLUGSMITH_EMULATOR
#define PLUGSMITH_EMULATOR_EXPORTS                                                     \
  PLUGSMITH_EXPORT void plugsmithSetSchedule(plugsmith::emulator::Schedule schedule) { \
    plugsmith::emulator::schedule = schedule;                                          \
  }
#else
#define PLUGSMITH_EMULATOR_EXPORTS
#endif

#define PLUGSMITH_LIBRARY_OF(Creator, is_legacy, get_creators, name_space, ...)                             \
  static plugsmith::tensorrt::Library<Creator, __VA_ARGS__> plugsmith_library(name_space, is_legacy);       \
  PLUGSMITH_EXPORT void setLoggerFinder(void* /*finder*/) {}                                                \
  PLUGSMITH_EXPORT void* const* get_creators(int32_t& count) { return plugsmith_library.hand_over(count); } \
  PLUGSMITH_EXPORT void plugsmithSetErrorHandler(plugsmith::tensorrt::ErrorHandler handler) {               \
    plugsmith::tensorrt::error_handler = handler;                                                           \
  }                                                                                                         \
  PLUGSMITH_EXPORT void plugsmithSetMisfitHandler(plugsmith::tensorrt::ErrorHandler handler) {              \
    plugsmith::tensorrt::misfit_handler = handler;                                                          \
  }                                                                                                         \
  PLUGSMITH_EXPORT void plugsmithSetWideOffsets(bool wide) { plugsmith::forces_wide_offsets = wide; }       \
  PLUGSMITH_EXPORT bool plugsmithNeedsGpu(void* creator) { return plugsmith_library.needs_gpu(creator); }   \
  PLUGSMITH_EMULATOR_EXPORTS

#define PLUGSMITH_LIBRARY(name_space, ...) \
  PLUGSMITH_LIBRARY_OF(plugsmith::tensorrt::Creator, false, getCreators, name_space, __VA_ARGS__)

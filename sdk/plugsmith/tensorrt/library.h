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
#include <utility>
#include <vector>

#include "plugsmith/generated.h"
#include "plugsmith/tensorrt/plugin.h"
#include "plugsmith/tensorrt/registry.h"

#ifdef PLUGSMITH_EMULATOR
#include "plugsmith/emulator/block.h"
#endif

namespace plugsmith::tensorrt {

template <class Op>
std::unique_ptr<abi::Creator> make_creator(const char* name_space, const Op& prototype) {
  return std::make_unique<Creator<Op>>(name_space, prototype);
}

template <const Definition& Plugin>
std::unique_ptr<abi::Creator> make_creator(const char* name_space, Defined<Plugin> /*plugin*/) {
  return make_creator(name_space, Generated{{}, &Plugin});
}

template <class... Ops>
class Library {
 public:
  explicit Library(const char* name_space) {
    (owned_.push_back(make_creator(name_space, Ops())), ...);
    for (const auto& creator : owned_) {
      creators_.push_back(creator.get());
    }
    for (const Registry& registry : Registry::find_all()) {
      for (abi::Creator* creator : creators_) {
        if (registry.add(*creator)) {
          registered_.emplace_back(registry, creator);
        }
      }
    }
  }
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() { withdraw(); }

  abi::Creator* const* hand_over(int32_t& count) {
    withdraw();
    count = static_cast<int32_t>(creators_.size());
    return creators_.data();
  }

 private:
  void withdraw() {
    const std::lock_guard<std::mutex> lock(mutex_);
    for (const auto& [registry, creator] : registered_) {
      registry.remove(*creator);
    }
    registered_.clear();
  }

  std::vector<std::unique_ptr<abi::Creator>> owned_;
  std::vector<abi::Creator*> creators_;
  std::vector<std::pair<Registry, abi::Creator*>> registered_;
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

#define PLUGSMITH_LIBRARY(name_space, ...)                                                    \
  static plugsmith::tensorrt::Library<__VA_ARGS__> plugsmith_library(name_space);             \
  PLUGSMITH_EXPORT void setLoggerFinder(void* /*finder*/) {}                                  \
  PLUGSMITH_EXPORT plugsmith::abi::Creator* const* getCreators(int32_t& count) {              \
    return plugsmith_library.hand_over(count);                                                \
  }                                                                                           \
  PLUGSMITH_EXPORT void plugsmithSetErrorHandler(plugsmith::tensorrt::ErrorHandler handler) { \
    plugsmith::tensorrt::error_handler = handler;                                             \
  }                                                                                           \
  PLUGSMITH_EMULATOR_EXPORTS

#include "runtime/driver/stand_in.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <map>

#include "base/text.h"
#include "plugsmith/tensorrt/abi_v2.h"
#include "runtime/driver/calls.h"

namespace plugsmith::runtime {
namespace {

int linked_major = 0;  // Of the library that is being loaded, once that is known
std::vector<Registration> registrations;

/// The releases' virtual tables differ, but the functions that plugins call seldom share a slot. So each object has one
/// table for all, in which any other function gives null.
class Object {
 public:
  Object() {
    slots_.fill(reinterpret_cast<void*>(+[]() -> void* { return nullptr; }));
  }

  template <class Function>
  Object& with(std::initializer_list<int> slots, Function* function) {
    std::ranges::for_each(slots, [&](int slot) { slots_.at(slot) = reinterpret_cast<void*>(function); });
    return *this;
  }

 private:
  [[maybe_unused]] void** table_ = slots_.data();
  std::array<void*, 24> slots_;
};

bool register_creator(void* /*registry*/, void* creator, const char* name_space) {
  registrations.push_back({creator, name_space != nullptr ? name_space : ""});
  return true;
}

void* list_nothing(void* /*registry*/, int32_t* count) {
  *count = 0;
  return nullptr;
}

struct Resource : abi::Interface {
  virtual int32_t release() noexcept = 0;
  virtual Resource* clone() noexcept = 0;
};

void* acquire_resource(void* /*registry*/, const char* key, Resource* resource) {
  static std::map<std::string, Resource*> shared;
  Resource*& known = shared[key];
  return known != nullptr || resource == nullptr ? known : known = resource->clone();
}

bool register_in_11(void* registry, void* creator, const char* name_space) {
  return linked_major != 10 && (linked_major = 11, register_creator(registry, creator, name_space));
}

/// 10 registers here, where 11 acquires a resource, whose key is text and not an object.
uintptr_t register_or_acquire(void* registry, void* first, void* second) {
  if (linked_major == 11) {
    return reinterpret_cast<uintptr_t>(
        acquire_resource(registry, static_cast<const char*>(first), static_cast<Resource*>(second)));
  }
  linked_major = 10;
  return register_creator(registry, first, static_cast<const char*>(second)) ? 1 : 0;
}

void* list_in_10(void* registry, int32_t* count) {
  return linked_major == 10 ? list_nothing(registry, count) : nullptr;
}
void* list_in_11(void* registry, int32_t* count) {
  return linked_major == 11 ? list_nothing(registry, count) : nullptr;
}

void* registry() {
  static Object& object = (new Object)
                              ->with({0}, register_creator)
                              .with({1, 18}, list_nothing)
                              .with({8}, register_in_11)
                              .with({9}, list_in_11)
                              .with({12}, register_or_acquire)
                              .with({13}, list_in_10)
                              .with({16}, acquire_resource);
  return &object;
}

void log(void* /*logger*/, int32_t severity, const char* message) {
  constexpr int32_t kError = 1;
  if (severity <= kError) {
    log_error(message);
  }
  if (message != nullptr && (watch().trace || severity <= kError + 1)) {
    note("the plugin logs: " + escape(message));
  }
}

void* logger() {
  static Object& object = (new Object)->with({0, 4}, log);
  return &object;
}

void* open_from_memory(const std::string& bytes, int flags) {
  const int file = memfd_create("plugsmith", MFD_CLOEXEC);  // Kept open, so that each has a path of its own.
  return write(file, bytes.data(), bytes.size()) == std::ssize(bytes)
             ? dlopen(fmt::format("/proc/self/fd/{}", file).c_str(), flags)
             : nullptr;
}

/// Says whether any had to be made.
bool stand_in_for_tensorrt(const Image& image) {
  bool stood_in = false;
  linked_major = 0;
  for (const std::string& name : image.needed) {
    if (!name.starts_with("libnvinfer") && !name.starts_with("libnvonnxparser") && !name.starts_with("libnvparsers")) {
      continue;
    }
    linked_major = static_cast<int>(parse_integer(name.substr(name.rfind('.') + 1)).value_or(linked_major));
    if (dlopen(name.c_str(), RTLD_LAZY) == nullptr) {
      stood_in |= open_from_memory(empty_library(name), RTLD_LAZY) != nullptr;
    }
  }
  return stood_in;
}

/// The file that this code is in, unless that is the program.
std::string own_library() {
  Dl_info info{};
  link_map* object = nullptr;
  dladdr1(&registrations, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  return object != nullptr ? object->l_name : "";
}

}  // namespace

void* open_with_stand_in(const fs::path& path, const Image& image) {
  // A stand-in lacks most of TensorRT's functions, which only matters if one is called.
  const int flags = (stand_in_for_tensorrt(image) ? RTLD_LAZY : RTLD_NOW) | RTLD_LOCAL;
  const std::string file = fs::absolute(path);
  // Inside Python our functions must not be global, since the real TensorRT may be there too. So the two libraries are
  // loaded as one group, with ours first.
  if (const std::string own = own_library();
      !own.empty() && open_from_memory(empty_library("plugsmith group", {own, file}), flags) == nullptr) {
    return nullptr;
  }
  return dlopen(file.c_str(), flags);
}

std::vector<Registration> take_registrations() { return std::exchange(registrations, {}); }

void* logger_finder() {
  static Object& object = (new Object)->with({0, 4}, logger);
  return &object;
}

}  // namespace plugsmith::runtime

// NOLINTBEGIN(readability-identifier-naming): these names are TensorRT's. stand_in.list has them too.
#pragma GCC visibility push(default)
extern "C" {
void* getPluginRegistry() { return plugsmith::runtime::registry(); }
void* getBuilderPluginRegistry() { return plugsmith::runtime::registry(); }
void* getLogger() { return plugsmith::runtime::logger(); }
int32_t getInferLibVersion() {
  return plugsmith::abi::v2::first_release(plugsmith::runtime::linked_major > 0 ? plugsmith::runtime::linked_major
                                                                                : 10);
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

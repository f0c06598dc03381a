#include "host/driver/library.h"

#include <dlfcn.h>

#include "base/error.h"
#include "base/isolate.h"
#include "base/text.h"
#include "plugsmith/tensorrt/errors.h"

namespace plugsmith::host {
namespace {

std::string last_error;

template <class Function>
Function* find(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

}  // namespace

Library::Library(fs::path path) : path_(std::move(path)) {
  set_activity("loading " + path_.string());
  void* library = dlopen(fs::absolute(path_).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw Error("{}: cannot load it as a library: {}", path_.string(), dlerror());
  }
  auto* get_creators = find<abi::Creator* const*(int32_t&)>(library, "getCreators");
  if (get_creators == nullptr) {
    throw Error(
        "{}: expected a plugin library that exports getCreators, but it has no such function; libraries that only "
        "register themselves cannot be read",
        path_.string());
  }
  if (auto* set_handler = find<void(tensorrt::ErrorHandler)>(library, "plugsmithSetErrorHandler")) {
    is_ours_ = true;
    set_handler([](const char* message) { last_error = message; });
  }
  set_schedule_ = find<void(int32_t)>(library, "plugsmithSetSchedule");

  int32_t count = 0;
  abi::Creator* const* creators = get_creators(count);
  for (int32_t index = 0; index < count; ++index) {
    if (std::string_view(creators[index]->info().kind) == abi::Creator::kKind) {
      creators_.push_back(creators[index]);
    } else {
      note(fmt::format("warning: {}: creator {} is not a V3 creator, and is passed over", path_.string(), index));
    }
  }
}

void Library::reverse_threads(bool reverse) const {
  if (set_schedule_ != nullptr) {
    set_schedule_(reverse ? 1 : 0);
  }
}

std::string Library::take_error() { return std::exchange(last_error, ""); }

}  // namespace plugsmith::host

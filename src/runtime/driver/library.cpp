#include "runtime/driver/library.h"

#include <dlfcn.h>

#include "base/text.h"
#include "plugsmith/tensorrt/abi_v2.h"
#include "plugsmith/tensorrt/errors.h"
#include "runtime/driver/calls.h"
#include "runtime/driver/stand_in.h"

namespace plugsmith::runtime {
namespace {

template <class Function>
Function* find(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

/// Each route's creators, once.
std::vector<Registration> collect_creators(void* library, const fs::path& path) {
  if (auto* set_finder = find<void(void*)>(library, "setLoggerFinder")) {
    set_finder(logger_finder());
  }
  auto* get_creators = find<void* const*(int32_t&)>(library, "getCreators");
  get_creators = get_creators != nullptr ? get_creators : find<void* const*(int32_t&)>(library, "getPluginCreators");
  std::vector<Registration> found = take_registrations();
  auto* initialize = find<bool(void*, const char*)>(library, "initLibNvInferPlugins");
  if (found.empty() && get_creators == nullptr && initialize != nullptr) {
    initialize(nullptr, "");
    found = take_registrations();
  }
  int32_t count = 0;
  void* const* exported = get_creators != nullptr ? get_creators(count) : nullptr;
  for (int32_t index = 0; index < count; ++index) {
    if (std::ranges::count(found, exported[index], &Registration::creator) == 0) {
      found.push_back({exported[index], ""});
    }
  }
  if (found.empty() && get_creators == nullptr) {
    throw Error(
        "{}: expected a plugin library that exports getCreators or registers a creator when it is loaded, but it does "
        "neither; add REGISTER_TENSORRT_PLUGIN, and link that object with --whole-archive if it is in a static library",
        path.string());
  }
  return found;
}

}  // namespace

Library::Library(fs::path path) : path_(std::move(path)), image_(read_image(path_)) {
  const std::string activity = "loading " + path_.string();
  const Announcement call(activity.c_str());
  handle_ = open_with_stand_in(path_, image_);
  if (handle_ == nullptr) {
    throw Error("{}: cannot load it as a library: {}", path_.string(), dlerror());
  }
  if (auto* set_handler = find<void(tensorrt::ErrorHandler)>(handle_, "plugsmithSetErrorHandler")) {
    is_ours_ = true;
    set_handler(log_error);
  }
  if (auto* set_handler = find<void(tensorrt::ErrorHandler)>(handle_, "plugsmithSetMisfitHandler")) {
    set_handler(log_misfit);
  }
  set_wide_offsets_ = find<void(bool)>(handle_, "plugsmithSetWideOffsets");
  set_schedule_ = find<void(int32_t)>(handle_, "plugsmithSetSchedule");
  for (const auto& [creator, name_space] : collect_creators(handle_, path_)) {
    add(creator, name_space);
  }
}

void Library::add(void* creator, const std::string& name_space) {
  // An old creator's first function gives its release, and a new one's its language, which is 0 or 1.
  const bool is_before_10 = static_cast<abi::v2::OldInterface*>(creator)->release() > 1;
  const std::string_view kind =
      is_before_10 ? abi::v2::NewInterface::kKind : static_cast<abi::Interface*>(creator)->info().kind;
  if (kind != abi::Creator::kKind && kind != abi::v2::NewInterface::kKind) {
    return note(fmt::format("warning: {}: a creator of the kind {} is passed over", path_.string(), quote(kind)));
  }
  Creator& added =
      *creators_.emplace_back(kind == abi::Creator::kKind ? v3_creator(*static_cast<abi::Creator*>(creator))
                                                          : v2_creator(creator, is_before_10));
  added.name_space = name_space.empty() ? added.name_space : name_space;
  added.is_ours = is_ours_;
  added.library = handle_;
  auto* needs_gpu = find<bool(void*)>(handle_, "plugsmithNeedsGpu");
  added.needs_gpu = is_emulated() && needs_gpu != nullptr && needs_gpu(creator);
}

void Library::force_wide_offsets(bool wide) const {
  if (set_wide_offsets_ != nullptr) {
    set_wide_offsets_(wide);
  }
}

void Library::reverse_threads(bool reverse) const {
  if (set_schedule_ != nullptr) {
    set_schedule_(reverse ? 1 : 0);
  }
}

}  // namespace plugsmith::runtime

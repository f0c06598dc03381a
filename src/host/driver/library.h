// A plugin library, loaded as TensorRT's registry would load it. Only do this in an isolated child.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "plugsmith/tensorrt/abi.h"

namespace plugsmith::host {

class Library {
 public:
  /// It stays loaded until the process ends.
  explicit Library(fs::path path);

  const fs::path& path() const { return path_; }
  const std::vector<abi::Creator*>& creators() const { return creators_; }

  /// Whether plugsmith's sdk built it, and if so whether for the emulator.
  bool is_ours() const { return is_ours_; }
  bool is_emulated() const { return set_schedule_ != nullptr; }

  /// Makes the emulator run blocks, warps and lanes backwards, or forwards again.
  void reverse_threads(bool reverse) const;

  /// The reason that a library of ours last gave for a failure, once.
  static std::string take_error();

 private:
  fs::path path_;
  std::vector<abi::Creator*> creators_;
  bool is_ours_ = false;
  void (*set_schedule_)(int32_t) = nullptr;
};

}  // namespace plugsmith::host

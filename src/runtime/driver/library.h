// A plugin library, loaded by whichever route it offers. The program only does this in an isolated child.
#pragma once

#include <string>
#include <vector>

#include "runtime/driver/image.h"
#include "runtime/driver/plugin.h"

namespace plugsmith::runtime {

class Library {
 public:
  /// It stays loaded until the process ends.
  explicit Library(fs::path path);

  const fs::path& path() const { return path_; }
  const Image& image() const { return image_; }
  const std::vector<std::unique_ptr<Creator>>& creators() const { return creators_; }

  /// Whether plugsmith's sdk built it, and if so whether for the emulator.
  bool is_ours() const { return is_ours_; }
  bool is_emulated() const { return set_schedule_ != nullptr; }

  /// Makes the emulator run blocks, warps and lanes backwards, or forwards again.
  void reverse_threads(bool reverse) const;

  /// Makes generated plugins use 64-bit offsets at any size, or only where they must again.
  void force_wide_offsets(bool wide) const;

 private:
  void add(void* creator, const std::string& name_space);

  fs::path path_;
  Image image_;
  void* handle_ = nullptr;
  std::vector<std::unique_ptr<Creator>> creators_;
  bool is_ours_ = false;
  void (*set_wide_offsets_)(bool) = nullptr;
  void (*set_schedule_)(int32_t) = nullptr;
};

}  // namespace plugsmith::runtime

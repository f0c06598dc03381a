// Whole files, their hashes, and folders that clean up after themselves.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace plugsmith {

namespace fs = std::filesystem;

/// A file descriptor that is closed with its owner. Every failure throws an Error that names the file.
class File {
 public:
  static File open(const fs::path& path);
  static File create(const fs::path& path);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  uint64_t size() const;
  std::string read(uint64_t offset, size_t bytes) const;
  void write(uint64_t offset, std::string_view bytes) const;

 private:
  File(fs::path path, int flags);

  fs::path path_;
  int descriptor_;
};

std::string read_file(const fs::path& path);

/// Makes the folders above it too.
void write_file(const fs::path& path, std::string_view bytes);

/// Has `write` make a file at a path beside `path`, and then renames that, so that a failure leaves the old file whole.
void replace_file(const fs::path& path, const std::function<void(const fs::path&)>& write);

/// The absolute path without links, of the file that writing to `path` would reach once missing folders were made.
fs::path resolved(const fs::path& path);

/// Whether `path` starts with `folder`. Links are not followed.
bool is_inside(const fs::path& path, const fs::path& folder);

/// The first of ".bak", ".bak2" and so on that gives the file a name which is free.
std::string backup_suffix(const fs::path& file);

/// A hash, as 32 hexadecimal digits.
std::string hash_of(std::string_view bytes);
std::string hash_of_file(const fs::path& path);

/// A new folder in `parent`, removed with its owner. Those of killed processes are removed by the next to make one.
class ScratchFolder {
 public:
  explicit ScratchFolder(const fs::path& parent);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  int lock_;
};

/// The sole right to write a folder, among plugsmith's processes. Taking it waits for whoever has it. A missing folder
/// is made, and removed again if it stays empty.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  fs::path folder_;
  bool is_new_ = false;
  int descriptor_ = -1;
};

}  // namespace plugsmith

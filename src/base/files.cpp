#include "base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <cstring>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/error.h"
#include "base/text.h"

namespace plugsmith {
namespace {

constexpr std::string_view kScratchPrefix = ".plugsmith-scratch-";

std::string text_of(XXH128_hash_t hash) { return fmt::format("{:016x}{:016x}", hash.high64, hash.low64); }

/// An owner holds a lock on its folder. A young one may not have taken it yet.
void remove_abandoned(const fs::path& parent) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(parent, ignored)) {
    if (!entry.path().filename().string().starts_with(kScratchPrefix) ||
        fs::file_time_type::clock::now() - entry.last_write_time(ignored) < std::chrono::seconds(10)) {
      continue;
    }
    const int folder = open(entry.path().c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder >= 0) {
      if (flock(folder, LOCK_EX | LOCK_NB) == 0) {
        fs::remove_all(entry.path(), ignored);
      }
      close(folder);
    }
  }
}

}  // namespace

File::File(fs::path path, int flags)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) {
    throw Error("{}: cannot {} it: {}", path_.string(), (flags & O_CREAT) != 0 ? "write" : "read",
                std::strerror(errno));
  }
}

File File::open(const fs::path& path) {
  if (fs::is_directory(path)) {
    throw Error("{}: expected a file, but this is a folder", path.string());
  }
  return {path, O_RDONLY};
}

File File::create(const fs::path& path) { return {path, O_WRONLY | O_CREAT | O_TRUNC}; }

File::~File() { close(descriptor_); }

uint64_t File::size() const {
  struct stat status {};
  fstat(descriptor_, &status);
  return status.st_size;
}

std::string File::read(uint64_t offset, size_t bytes) const {
  std::string data(bytes, '\0');
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = pread(descriptor_, data.data() + done, bytes - done, static_cast<off_t>(offset + done));
    if (count <= 0) {
      throw Error("{}: cannot read it: {}", path_.string(), count == 0 ? "it ends too soon" : std::strerror(errno));
    }
    done += count;
  }
  return data;
}

void File::write(uint64_t offset, std::string_view bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        pwrite(descriptor_, bytes.data() + done, bytes.size() - done, static_cast<off_t>(offset + done));
    if (count < 0) {
      throw Error("{}: cannot write it: {}", path_.string(), std::strerror(errno));
    }
    done += count;
  }
}

std::string read_file(const fs::path& path) {
  const File file = File::open(path);
  return file.read(0, file.size());
}

void write_file(const fs::path& path, std::string_view bytes) {
  fs::create_directories(fs::absolute(path).parent_path());
  File::create(path).write(0, bytes);
}

void replace_file(const fs::path& path, const std::function<void(const fs::path&)>& write) {
  const fs::path folder = fs::absolute(path).parent_path();
  fs::create_directories(folder);
  const ScratchFolder scratch(folder);
  write(scratch.path() / "file");
  fs::rename(scratch.path() / "file", path);
}

fs::path resolved(const fs::path& path) {
  fs::path result;
  for (const fs::path& part : fs::absolute(path)) {
    if (part == "..") {
      result = result.parent_path();
    } else if (part != "." && !part.empty()) {
      result /= part;
      std::error_code absent;
      const fs::path target = fs::is_symlink(result, absent) ? fs::canonical(result, absent) : fs::path();
      result = target.empty() ? result : target;
    }
  }
  return result;
}

bool is_inside(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

std::string backup_suffix(const fs::path& file) {
  std::string suffix = ".bak";
  for (int number = 2; fs::exists(fs::symlink_status(file.string() + suffix)); ++number) {
    suffix = fmt::format(".bak{}", number);
  }
  return suffix;
}

std::string hash_of(std::string_view bytes) { return text_of(XXH3_128bits(bytes.data(), bytes.size())); }

std::string hash_of_file(const fs::path& path) {
  constexpr uint64_t kChunk = 1 << 20;
  const File file = File::open(path);
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  for (uint64_t offset = 0, size = file.size(); offset < size; offset += kChunk) {
    const std::string chunk = file.read(offset, std::min(kChunk, size - offset));
    XXH3_128bits_update(&state, chunk.data(), chunk.size());
  }
  return text_of(XXH3_128bits_digest(&state));
}

ScratchFolder::ScratchFolder(const fs::path& parent) {
  remove_abandoned(parent);
  std::string name = (parent / kScratchPrefix).string() + "XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw Error("{}: cannot write there: {}", parent.string(), std::strerror(errno));
  }
  path_ = name;
  lock_ = open(name.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  flock(lock_, LOCK_EX);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
  close(lock_);
}

FolderLock::FolderLock(const fs::path& folder) : folder_(folder) {
  // While this waits, the holder may put another folder in the place of the one that is open here.
  while (true) {
    is_new_ = fs::create_directories(folder);
    descriptor_ = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor_ < 0 && errno != ENOENT) {
      throw Error("{}: cannot open it: {}", folder.string(), std::strerror(errno));
    }
    if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      note(fmt::format("waiting for another command that writes {}", folder.string()));
      flock(descriptor_, LOCK_EX);
    }
    struct stat held {};
    struct stat named {};
    if (fstat(descriptor_, &held) == 0 && stat(folder.c_str(), &named) == 0 && held.st_ino == named.st_ino) {
      return;
    }
    close(descriptor_);
  }
}

FolderLock::~FolderLock() {
  if (is_new_) {
    rmdir(folder_.c_str());
  }
  close(descriptor_);
}

}  // namespace plugsmith

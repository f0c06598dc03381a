#include "project/cache.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/error.h"
#include "base/process.h"

namespace plugsmith::project {
namespace {

fs::path choose_folder() {
  for (const auto& [variable, below] :
       {std::pair("PLUGSMITH_CACHE", "."), std::pair("XDG_CACHE_HOME", "plugsmith/objects"),
        std::pair("HOME", ".cache/plugsmith/objects")}) {
    if (const std::string value = environment(variable); !value.empty()) {
      return fs::absolute(fs::path(value) / below).lexically_normal();
    }
  }
  throw Error("there is no place for the compile cache, since $HOME is not set; set $PLUGSMITH_CACHE to a folder");
}

}  // namespace

Cache::Cache() : folder_(choose_folder()) {
  std::error_code error;
  if (fs::create_directories(folder_, error); error) {
    throw Error("{}: cannot make the compile cache there: {}; set $PLUGSMITH_CACHE to another folder", folder_.string(),
                error.message());
  }
}

bool Cache::has(const std::string& key) const {
  constexpr size_t kSumBytes = 32;
  const fs::path sum = path_of(key + ".sum");
  try {
    return fs::is_regular_file(path_of(key)) && fs::is_regular_file(sum) &&
           File::open(sum).read(0, kSumBytes) == hash_of_file(path_of(key));
  } catch (const std::runtime_error&) {
    return false;  // It is cut short, unreadable, or being replaced.
  }
}

void Cache::add(const std::string& key, const fs::path& file) const {
  // Two builds may give different bytes for one key. The lock keeps one's file from being paired with the other's sum.
  const File lock = File::create(path_of("lock"));
  flock(lock.descriptor(), LOCK_EX);
  const fs::path sum = file.string() + ".sum";
  write_file(sum, hash_of_file(file));
  for (const auto& [from, to] : {std::pair(sum, path_of(key + ".sum")), std::pair(file, path_of(key))}) {
    if (fs::is_directory(fs::symlink_status(to))) {
      fs::remove_all(to);
    }
    fs::rename(from, to);
  }
}

}  // namespace plugsmith::project

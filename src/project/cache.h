// Compilers' results, by a hash of everything that went into them. Any number of builds may share the folder.
#pragma once

#include <string>

#include "base/files.h"

namespace plugsmith::project {

class Cache {
 public:
  /// In $PLUGSMITH_CACHE, else plugsmith/objects in the user's cache folder.
  Cache();

  const fs::path& folder() const { return folder_; }
  fs::path path_of(const std::string& key) const { return folder_ / key; }

  /// False also for an entry that has been damaged.
  bool has(const std::string& key) const;

  /// Moves in a file that is already somewhere under `folder`.
  void add(const std::string& key, const fs::path& file) const;

 private:
  fs::path folder_;
};

}  // namespace plugsmith::project

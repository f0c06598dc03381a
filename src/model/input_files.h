// The files that a model is read from, which no command may write.
#pragma once

#include <set>

#include "base/error.h"
#include "model/weights.h"

namespace plugsmith::model {

class InputFiles {
 public:
  explicit InputFiles(Model& model) : files_(data_files(model)) { files_.insert(model.path); }

  /// An Error if `output`, which is about to be written, is one of them.
  void protect(const fs::path& output) const {
    for (const fs::path& file : files_) {
      if (std::error_code absent; fs::equivalent(file, output, absent)) {
        throw Error("the result would replace the input, {}; choose another path", output.string());
      }
    }
  }

 private:
  std::set<fs::path> files_;
};

}  // namespace plugsmith::model

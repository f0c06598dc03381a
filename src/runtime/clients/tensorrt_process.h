// One process that serves calls of python/plugsmith/_engine.py.
#pragma once

#include <sys/types.h>

#include "base/channel.h"
#include "base/files.h"
#include "base/json.h"

namespace plugsmith::runtime {

class TensorRtProcess {
 public:
  /// `folder` has the script as main.py, and any library that TensorRT needs by another name.
  TensorRtProcess(const fs::path& python, const fs::path& folder);
  TensorRtProcess(const TensorRtProcess&) = delete;
  TensorRtProcess& operator=(const TensorRtProcess&) = delete;
  ~TensorRtProcess();

  struct Answer {
    Json reply;           ///< Null if the process died
    std::string failure;  ///< How it did
    std::string log;      ///< What it has printed since the call before
  };

  Answer ask(const std::string& function, const std::vector<fs::path>& paths, const Json& keywords);

  /// Has it load the builder, and does not wait for that.
  void warm_up(int seconds) const;

  /// False in a forked child, which cannot learn how the process ends.
  bool is_own() const;

 private:
  TensorRtProcess(const fs::path& python, const fs::path& folder, std::pair<Channel, Channel> ends);

  Channel channel_;
  fs::path log_;
  pid_t parent_;
  pid_t child_ = 0;  ///< 0 once it has ended
  size_t logged_ = 0;
};

}  // namespace plugsmith::runtime

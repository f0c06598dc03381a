#include "runtime/clients/tensorrt_process.h"

#include <unistd.h>

#include <csignal>
#include <tuple>

#include "base/error.h"
#include "base/process.h"

namespace plugsmith::runtime {
namespace {

constexpr int kChannelDescriptor = 3;

}  // namespace

TensorRtProcess::TensorRtProcess(const fs::path& python, const fs::path& folder)
    : TensorRtProcess(python, folder, Channel::pair()) {}

TensorRtProcess::TensorRtProcess(const fs::path& python, const fs::path& folder, std::pair<Channel, Channel> ends)
    : channel_(std::move(ends.first)),
      log_(folder / fmt::format("{}-{}.log", getpid(), channel_.descriptor())),
      parent_(getpid()) {
  const File log = File::create(log_);
  const std::string others = environment("LD_LIBRARY_PATH");
  child_ = spawn({python, folder / "main.py"},
                 {{log.descriptor(), STDOUT_FILENO},
                  {log.descriptor(), STDERR_FILENO},
                  {ends.second.descriptor(), kChannelDescriptor}},
                 {}, {"LD_LIBRARY_PATH=" + folder.string() + (others.empty() ? "" : ":") + others});
}

/// It is killed, since some libraries crash in their clean-up, and it may still be warming up.
TensorRtProcess::~TensorRtProcess() {
  if (child_ != 0 && is_own()) {
    kill(child_, SIGKILL);
    std::ignore = wait_for(child_);
  }
}

bool TensorRtProcess::is_own() const { return getpid() == parent_; }

void TensorRtProcess::warm_up(int seconds) const {
  channel_.send(dump({{"function", "warm_up"}, {"seconds", seconds}}));
}

TensorRtProcess::Answer TensorRtProcess::ask(const std::string& function, const std::vector<fs::path>& paths,
                                             const Json& keywords) {
  Json request = {{"function", function}, {"paths", Json::array()}, {"keywords", keywords}};
  for (const fs::path& path : paths) {
    const std::string bytes = path.empty() ? path : fs::absolute(path);  // JSON holds no bytes but as numbers.
    request["paths"].push_back(std::vector<unsigned char>(bytes.begin(), bytes.end()));
  }
  channel_.send(dump(request));
  Answer answer;
  if (const std::optional<std::string> reply = channel_.receive()) {
    answer.reply = Json::parse(*reply);
  } else {
    answer.failure = wait_for(std::exchange(child_, 0)).value_or("without an answer");
  }
  answer.log = read_file(log_).substr(logged_);
  logged_ += answer.log.size();
  return answer;
}

}  // namespace plugsmith::runtime

#include "base/isolate.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "base/channel.h"
#include "base/error.h"
#include "base/process.h"

namespace plugsmith {
namespace {

using Clock = std::chrono::steady_clock;
using Text = std::array<char, 512>;

struct Activity {
  Text text;
  Text kind;
  Text reason;
  std::atomic<double> seconds;
  std::atomic<Clock::time_point> start;
};

void assign(Text& target, std::string_view text) { target[text.copy(target.data(), target.size() - 1)] = '\0'; }

/// What a child is doing. It is in shared memory, so that it survives the child's death.
Activity& activity() {
  static void* const shared =
      mmap(nullptr, sizeof(Activity), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  return *static_cast<Activity*>(shared);
}

/// Waits for the child to say something. False if it overstays its activity first.
bool await(const Channel& child) {
  constexpr int kMilliseconds = 200;
  for (pollfd ready{child.descriptor(), POLLIN, 0}; poll(&ready, 1, kMilliseconds) <= 0;) {
    const double seconds = activity().seconds;
    if (seconds > 0 && std::chrono::duration<double>(Clock::now() - activity().start.load()).count() > seconds) {
      return false;
    }
  }
  return true;
}

[[noreturn]] void serve(const std::function<void(const Send&)>& work, const Channel& parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(STDERR_FILENO, STDOUT_FILENO);  // Whatever a library prints is no part of our results.
  Json last = {{"end", true}};
  try {
    work([&](const Json& value) { parent.send(dump({{"value", value}})); });
  } catch (const Fault& fault) {
    last = {{"fault", fault.what()}, {"kind", fault.kind()}};
  } catch (const std::bad_alloc&) {
    last = {{"error", "out of memory"}};
  } catch (const std::exception& error) {
    last = {{"error", error.what()}};
  }
  std::fflush(nullptr);
  parent.send(dump(last));
  _exit(0);
}

}  // namespace

void set_activity(std::string_view activity_now, double seconds) {
  assign(activity().text, activity_now);
  activity().start = Clock::now();
  activity().seconds = seconds;
}

void set_diagnosis(std::string_view kind, std::string_view reason) {
  assign(activity().kind, kind);
  assign(activity().reason, reason);
}

void isolate(const std::function<void(const Send&)>& work, const Send& receive) {
  set_activity("starting");
  set_diagnosis("crash", "");
  auto [ours, theirs] = Channel::pair();
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) {
    throw Error("cannot start a child process: {}", std::strerror(errno));
  }
  if (child == 0) {
    ours.close();
    serve(work, theirs);
  }
  theirs.close();

  Json last;
  while (last.is_null()) {
    if (!await(ours)) {
      kill(child, SIGKILL);
      wait_for(child);
      throw Fault("hang", "the process was still in {} after {:.3g} s", activity().text.data(),
                  activity().seconds.load());
    }
    const auto message = ours.receive();
    if (!message) {
      break;
    }
    if (Json json = Json::parse(*message); json.contains("value")) {
      receive(json["value"]);
    } else {
      last = std::move(json);
    }
  }
  const auto failure = wait_for(child);
  if (last.is_null()) {
    const Activity& end = activity();
    throw Fault(end.kind.data(), "the process died ({}) in {}{}{}", failure.value_or("exit status 0"), end.text.data(),
                end.reason[0] != '\0' ? ": " : "", end.reason.data());
  }
  if (last.contains("fault")) {
    throw Fault(last["kind"], "{}", last["fault"].get<std::string>());
  }
  if (last.contains("error")) {
    throw Error("{}", last["error"].get<std::string>());
  }
}

Json isolate(const std::function<Json()>& work) {
  Json result;
  isolate([&](const Send& send) { send(work()); }, [&](const Json& value) { result = value; });
  return result;
}

}  // namespace plugsmith

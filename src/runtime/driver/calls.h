// Every call into a plugin goes through here, so that it can be traced, timed out, and named if the process dies in it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/error.h"
#include "plugsmith/tensorrt/abi.h"

namespace plugsmith::runtime {

struct Watch {
  bool trace = false;
  double seconds = 0;  ///< How long one call may take in an isolated child; 0 for ever
};

Watch& watch();

/// Lives as long as the call. `details` is only asked for a trace.
class Announcement {
 public:
  explicit Announcement(const char* method, const std::function<std::string()>& details = nullptr);
  Announcement(const Announcement&) = delete;
  Announcement& operator=(const Announcement&) = delete;
  ~Announcement();

 private:
  const char* method_;
};

/// A call failed with Status::Code::kMisfit: one of plugsmith's plugins does not take the inputs' shapes.
class Misfit : public Fault {
 public:
  explicit Misfit(const std::string& message) : Fault("shape", "{}", message) {}
};

/// Keeps what a plugin logs as an error, for the message of the call that then fails.
void log_error(const char* message);
void log_misfit(const char* message);

/// Gives what was last logged, and forgets it.
std::string take_logged_error();

/// "METHOD failed: REASON", with the reason that was last logged.
std::string failure_of(const char* method);

/// A Misfit if that is what the plugin logged in its last call, and else a Fault of that kind.
[[noreturn]] void throw_failure(const char* kind, const std::string& message);

/// A Fault of that kind unless `succeeds` says so.
template <class Call>
void step(const char* kind, const char* method, Call succeeds, const std::function<std::string()>& details = nullptr) {
  const Announcement call(method, details);
  if (!succeeds()) {
    throw_failure(kind, failure_of(method));
  }
}

/// For traces: "float32[2,3], int32[2]", with addresses if there are any.
std::string trace_of(const abi::TensorDesc* tensors, size_t count, const void* const* addresses = nullptr);
std::string trace_of(const std::vector<abi::DynamicTensorDesc>& tensors);
std::string trace_of(const abi::Fields& fields);

}  // namespace plugsmith::runtime

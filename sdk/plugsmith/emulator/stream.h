// What a host passes as the emulator's stream, to learn of the calls that a GPU's stream capture would refuse.
#pragma once

#include "plugsmith/stream.h"

namespace plugsmith::emulator {

struct StreamLog {
  const char* blocking_call = nullptr;  ///< One that allocates or synchronises
  const char* stray_call = nullptr;     ///< One that was given another stream

  Stream stream() { return reinterpret_cast<Stream>(this); }
};

/// The log of the `enqueue` in progress, if it has one.
inline thread_local StreamLog* stream_log = nullptr;

inline void log_blocking(const char* call) {
  if (stream_log != nullptr) {
    stream_log->blocking_call = call;
  }
}

inline void log_queued(const char* call, Stream stream) {
  if (stream_log != nullptr && stream != stream_log->stream()) {
    stream_log->stray_call = call;
  }
}

/// Makes a stream's log the current one, for its own lifetime.
struct LogScope {
  explicit LogScope(Stream stream) { stream_log = reinterpret_cast<StreamLog*>(stream); }
  LogScope(const LogScope&) = delete;
  LogScope& operator=(const LogScope&) = delete;
  ~LogScope() { stream_log = nullptr; }
};

}  // namespace plugsmith::emulator

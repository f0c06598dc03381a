// TensorRT passes on no reason when a plugin call fails, so the plugin gives its own.
#pragma once

#include <cstdint>
#include <cstdio>
#include <exception>
#include <string>

#include "plugsmith/status.h"

namespace plugsmith::tensorrt {

using ErrorHandler = void (*)(const char* message);

/// Where errors go: to standard error unless a host sets another. TensorRT's logger is avoided because its layout
/// differs by release.
inline ErrorHandler error_handler = [](const char* message) { std::fprintf(stderr, "[plugsmith] %s\n", message); };

/// The handler of failures whose code is kMisfit, if a host sets one.
inline ErrorHandler misfit_handler = nullptr;

/// Runs `body`, which returns a Status, and gives TensorRT's status code. No exception gets past it.
template <class Body>
int32_t guarded(const char* plugin, Body&& body) noexcept {
  try {
    const Status status = body();
    if (status.ok()) {
      return 0;
    }
    const bool is_misfit = status.code() == Status::Code::kMisfit && misfit_handler != nullptr;
    (is_misfit ? misfit_handler : error_handler)((plugin + (": " + status.message())).c_str());
  } catch (const std::exception& error) {
    error_handler(error.what());
  } catch (...) {
    error_handler("the plugin threw something that is no std::exception; return a Status::error in its place");
  }
  return 1;
}

}  // namespace plugsmith::tensorrt

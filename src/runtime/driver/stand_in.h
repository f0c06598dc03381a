// What a plugin library expects of libnvinfer: a registry and a logger. The program exports these in its place, so a
// library that registers itself does so here, whether TensorRT is installed or not.
#pragma once

#include <string>
#include <vector>

#include "runtime/driver/image.h"

namespace plugsmith::runtime {

struct Registration {
  void* creator;
  std::string name_space;
};

/// As dlopen, but the library finds our registry first. Each of TensorRT's libraries that it needs and this machine
/// lacks becomes an empty one.
void* open_with_stand_in(const fs::path& path, const Image& image);

/// Those since the last call.
std::vector<Registration> take_registrations();

/// An ILoggerFinder, of any release.
void* logger_finder();

}  // namespace plugsmith::runtime

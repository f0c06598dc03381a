// What a shared library's file says of it, without loading it.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/files.h"

namespace plugsmith::runtime {

struct Image {
  std::vector<std::string> needed;  ///< The libraries that it links to
  std::set<int> machine_code;       ///< The GPU architectures that it has kernels for: 90
  std::set<int> ptx;
  bool uses_cuda = false;

  /// The library that it links to whose name starts so, or nothing.
  std::string find_needed(std::string_view start) const;

  bool runs_on(int architecture) const;

  /// "sm_75, sm_80, PTX for sm_80"
  std::string code_text() const;
};

/// Empty for a file that is no 64-bit ELF: loading it then says why.
Image read_image(const fs::path& path);

/// A library for this machine that has only a name, and at most two others that it links to.
std::string empty_library(const std::string& name, const std::vector<std::string>& needed = {});

}  // namespace plugsmith::runtime

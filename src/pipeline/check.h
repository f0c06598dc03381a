// `check`, as a function.
#pragma once

#include "checks/result.h"
#include "pipeline/options.h"
#include "project/toolchain.h"

namespace plugsmith::pipeline {

/// The subject is an output folder, a scaffold, or a library, which needs a model or specs.
checks::Result check(const std::string& subject, const Options& options, const CheckOptions& how = {});

bool is_library(const std::string& subject);

/// Compiles a folder's sources into the cache, and gives the library.
fs::path compile_for_debugging(const std::string& folder, bool on_gpu, project::Purpose purpose);

}  // namespace plugsmith::pipeline

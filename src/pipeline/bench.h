// `bench`: an output folder's engine beside the original model's, and each of its plugins alone.
#pragma once

#include "pipeline/options.h"
#include "report/timings.h"

namespace plugsmith::pipeline {

report::Timings bench(const fs::path& path, const Options& options, bool uses_tensorrt);

}  // namespace plugsmith::pipeline

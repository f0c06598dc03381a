// The checks that `build` and `check` share, and the exit status that follows from them.
#pragma once

#include "checks/whole_model/whole_model.h"
#include "pipeline/options.h"

namespace plugsmith::pipeline {

/// The exit status if nothing was found, but something was not compared.
constexpr int kUnchecked = 3;

/// Each plugin by itself, and then the whole model.
checks::Result check_all(const checks::WholeModel& whole, const checks::Settings& settings);

int exit_status(const Options& options, const checks::Result& result);

}  // namespace plugsmith::pipeline

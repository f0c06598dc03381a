// How large a model's activations are, for its conversion to float16.
#pragma once

#include "checks/subject.h"

namespace plugsmith::checks {

/// The largest finite magnitude of each of `tensors`, on the subject's inputs or else on generated ones. If the model
/// cannot be run there are none, and a warning says why.
std::map<std::string, double> measure_magnitudes(const Subject& subject, const std::set<std::string>& tensors);

/// The same in a process that is isolated already. It is an Error if the model does not run.
std::map<std::string, double> magnitudes_in_process(const Subject& subject, const runtime::Plugins& plugins,
                                                    const std::set<std::string>& tensors);

}  // namespace plugsmith::checks

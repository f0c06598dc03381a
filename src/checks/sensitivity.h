// Compares a whole model's outputs, allowing for what rounding errors do to the original's own.
#pragma once

#include "checks/compare.h"
#include "host/perturbation.h"
#include "host/python.h"

namespace plugsmith::checks {

/// The original's outputs as they are, and with rounding errors that depend on a seed.
struct Sensitivity {
  const host::Arrays& exact;
  std::function<host::Arrays(int seed)> perturbed;
};

struct OutputComparison {
  Comparison result;    ///< Its message names the first output that differs. Its error is the largest of all.
  int64_t excused = 0;  ///< How many values are outside the tolerance, but no further than the original's own move
};

/// Compares the tensors of `expected`. A NaN or an infinity in the place of a number is never excused, and nothing is
/// if the user has set both parts of the tolerance.
OutputComparison compare_outputs(const host::Arrays& got, const host::Arrays& expected, const Tolerance& tolerance,
                                 host::Precision precision, const Sensitivity* sensitivity);

}  // namespace plugsmith::checks

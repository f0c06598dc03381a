// Compares a random plugin with its oracle, by the distributions of many runs of each.
#pragma once

#include <functional>

#include "checks/compare.h"

namespace plugsmith::checks {

/// Each call gives the outputs of a fresh run.
using Draw = std::function<std::vector<model::Array>()>;

/// A right plugin fails with a probability of under 1e-9, whatever the dependence among the elements of one run.
Comparison compare_distributions(const Draw& plugin, const Draw& oracle, const Tolerance& tolerance);

}  // namespace plugsmith::checks

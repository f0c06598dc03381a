// Comparing a plugin's output with an oracle's.
#pragma once

#include <cmath>
#include <functional>

#include "base/json.h"
#include "model/array.h"

namespace plugsmith::checks {

/// An element passes if |got - expected| <= atol + rtol * |expected| + its allowance. What is not given has a default
/// for the type.
struct Tolerance {
  std::optional<double> rtol;
  std::optional<double> atol;
  bool is_chain = true;   ///< The plugin may be many operators, each with its own rounding.
  bool rounds = false;    ///< Its 8-bit results are rounded from reals, and may be one step off.
  double slack = 1;       ///< Multiplies the defaults
  double least_atol = 0;  ///< Of the default for reals
};

struct Comparison {
  double max_abs_error = 0;  ///< Over the elements that are finite on both sides
  std::string kind = {};     ///< Of the finding; empty if the two agree
  std::string message = {};
  std::string fix = {};  ///< If the errors have a pattern
  Json picture = {};
  int64_t wrong = 0;  ///< How many elements are outside the tolerance
};

/// NaN agrees with NaN, and an infinity with the same one. `allowance`, if it has the shape of `expected`, says how
/// much further each element may be off. Where that is infinite, any value passes, NaN too.
Comparison compare(const model::Array& got, const model::Array& expected, const Tolerance& tolerance,
                   const model::Array& allowance = {});

/// The size of a tensor's ordinary values, which neither a fill value nor large outliers raise. For normally
/// distributed values it is about the largest.
double typical_magnitude(const model::Array& array);

/// The two parts of a tolerance, as numbers.
struct Bounds {
  double rtol;
  double atol;

  double at(double expected) const { return atol + rtol * std::abs(expected); }
};

/// For results of that element type.
Bounds bounds_for(model::Element element, const model::Array& expected, const Tolerance& tolerance);

/// Each call gives the outputs of a fresh run.
using Draw = std::function<std::vector<model::Array>()>;

/// Compares a random plugin with its oracle, by the distributions of many runs of each. A right plugin fails with a
/// probability of under 1e-9, whatever the dependence among the elements of one run.
Comparison compare_distributions(const Draw& plugin, const Draw& oracle, const Tolerance& tolerance);

bool are_identical(const std::vector<model::Array>& a, const std::vector<model::Array>& b);

}  // namespace plugsmith::checks

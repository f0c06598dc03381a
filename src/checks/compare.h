// Comparing a plugin's output with an oracle's.
#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "model/array.h"

namespace plugsmith::checks {

/// An element passes if |got - expected| <= atol + rtol * |expected|. What is not given has a default for the type.
struct Tolerance {
  std::optional<double> rtol;
  std::optional<double> atol;
  bool is_chain = true;  ///< The plugin may be many operators, each with its own rounding.
  bool rounds = false;   ///< Its 8-bit results are rounded from reals, and may be one step off.
  double slack = 1;      ///< Multiplies the defaults
};

struct Comparison {
  double max_abs_error = 0;  ///< Over the elements that are finite on both sides
  std::string kind = {};     ///< Of the finding; empty if the two agree
  std::string message = {};
  std::string fix = {};  ///< If the errors have a pattern
  Json picture = {};
};

/// NaN agrees with NaN, and an infinity with the same one.
Comparison compare(const model::Array& got, const model::Array& expected, const Tolerance& tolerance);

bool are_identical(const std::vector<model::Array>& a, const std::vector<model::Array>& b);

}  // namespace plugsmith::checks

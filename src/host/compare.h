// Comparing a plugin's output with an oracle's.
#pragma once

#include <optional>
#include <string>

#include "model/array.h"

namespace plugsmith::host {

/// An element passes if |got - expected| <= atol + rtol * |expected|. What is not given has a default for the type.
struct Tolerance {
  std::optional<double> rtol;
  std::optional<double> atol;
  bool is_chain = false;  ///< The plugin is generated, and may be many operators, each with its own rounding.
  bool rounds = false;    ///< Its 8-bit results are rounded from reals, and may be one step off.
};

struct Comparison {
  double max_abs_error = 0;  ///< Over the elements that are finite on both sides
  std::string kind;          ///< Of the finding; empty if the two agree
  std::string message;
};

/// NaN agrees with NaN, and an infinity with the same one.
Comparison compare(const model::Array& got, const model::Array& expected, const Tolerance& tolerance);

}  // namespace plugsmith::host

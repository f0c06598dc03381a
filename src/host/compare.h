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
};

struct Comparison {
  double max_abs_error = 0;  ///< Over the elements that are finite on both sides
  std::string kind;          ///< Of the finding; empty if the two agree
  std::string message;
};

/// NaN agrees with NaN, and an infinity with the same one.
Comparison compare(const model::Array& got, const model::Array& expected, const Tolerance& tolerance);

}  // namespace plugsmith::host

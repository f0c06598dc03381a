// Makes up the values of a region's inputs, by what their first readers take them for.
#pragma once

#include <random>

#include "checks/cases/extents.h"

namespace plugsmith::checks {

enum class Magnitudes {
  kOrdinary,  ///< Up to 1
  kEdges,     ///< Up to 4, with many zeros, ones, halves and ties
  kLarge,
  kHuge,  ///< Their exponentials overflow float32.
  kTiny,
};

enum class Signs {
  kAny,
  kNotNegative,  ///< And only the first input has zeros.
  kPositive,     ///< And the integers of a tensor do not repeat.
};

struct ValueStyle {
  int64_t size;   ///< For inputs that are shapes, axes or counts
  int64_t least;  ///< Integers run from here up to `least + 2`. If it is negative, they are 0.
  Signs signs = Signs::kAny;
  Magnitudes magnitudes = Magnitudes::kOrdinary;
  bool spreads_integers = false;  ///< Indices then cover their axis, from both ends, and other integers are larger.
};

/// An input, in the type in which it crosses the plugin's boundary.
model::Array invent_input(const compiler::Region& region, int input, const InputExtents& shapes,
                          const ValueStyle& style, std::mt19937& random);

}  // namespace plugsmith::checks

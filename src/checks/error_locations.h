// Where a tensor's wrong elements lie, in words and as a picture.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "model/array.h"

namespace plugsmith::checks {

/// For each element, whether it is wrong.
using Mask = std::vector<bool>;

struct Pattern {
  std::string text;  ///< Empty if there is none
  std::string fix;
};

/// By place alone: the tail, the border, one channel.
Pattern find_place(const Mask& wrong, const model::Extents& extents);

/// By value too: all zeros, a transposition, a factor. `agree` says whether a value would pass for an expected one.
Pattern find_pattern(const Mask& wrong, const model::Array& got, const model::Array& expected,
                     const std::function<bool(double, double)>& agree);

/// {"extents", "planes": [{"index", "rows"}]}, for the planes of the last two axes that have most wrong. Each row is
/// text, with a digit for each cell: 0 if it is right, up to 9 if all of its elements are wrong.
Json picture_of(const Mask& wrong, const model::Extents& extents);

model::Extents coordinates_of(int64_t index, model::Extents extents);

}  // namespace plugsmith::checks

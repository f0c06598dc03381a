// Inventing and judging tensors of indices.
#include <numeric>

#include "bev/tool/nodes.h"

namespace plugsmith::bev {

Integers shuffled_range(int64_t count, std::mt19937& random) {
  Integers values(count);
  std::iota(values.begin(), values.end(), 0);
  std::ranges::shuffle(values, random);
  return values;
}

Objection outside(const std::string& name, const model::Array& array, int64_t at, int64_t most) {
  if (is_below(array.integer(at), most + 1)) {
    return std::nullopt;
  }
  model::Extents place = array.extents;
  for (int64_t axis = array.rank() - 1, rest = at; axis >= 0; rest /= array.extents[axis--]) {
    place[axis] = rest % array.extents[axis];
  }
  return fmt::format("{}{} must be in the range from 0 to {}, but is {}", name, model::text_of(place), most,
                     array.integer(at));
}

}  // namespace plugsmith::bev

#include "checks/error_locations.h"

#include <numeric>
#include <set>

#include "base/error.h"

namespace plugsmith::checks {
namespace {

using model::Array;
using model::Extents;
using Agree = std::function<bool(double, double)>;

constexpr int64_t kFewest = 4;  // Fewer elements fit any pattern.

template <class Visit>
void for_each_wrong(const Mask& wrong, const Extents& extents, Visit visit) {
  for (int64_t index = 0; index < std::ssize(wrong); ++index) {
    if (wrong[index]) {
      visit(coordinates_of(index, extents));
    }
  }
}

/// Every wrong element has one index on some axis, or none has the first.
Pattern find_slice(const Mask& wrong, const Extents& extents) {
  const int rank = static_cast<int>(extents.size());
  std::vector<std::set<int64_t>> seen(rank);
  for_each_wrong(wrong, extents, [&](const Extents& at) {
    for (int axis = 0; axis < rank; ++axis) {
      seen[axis].insert(at[axis]);
    }
  });
  const int64_t count = std::count(wrong.begin(), wrong.end(), true);
  for (int axis = 0; axis < rank && rank > 1; ++axis) {
    const int64_t slice = std::ssize(wrong) / extents[axis];
    const char* noun = axis == 1 && rank > 2 ? "channel" : axis == 0 ? "sample" : "index";
    if (extents[axis] > 1 && seen[axis].size() == 1 && 2 * count > slice) {
      return {fmt::format("all in one {}: {} on axis {}", noun, *seen[axis].begin(), axis),
              "check the bounds of the loop over that axis, and its stride"};
    }
    if (extents[axis] > 2 && !seen[axis].contains(0) && std::ssize(seen[axis]) == extents[axis] - 1 &&
        2 * count > slice * (extents[axis] - 1)) {
      return {fmt::format("only the first {} on axis {} is right", noun, axis),
              "add that axis's offset to each address"};
    }
  }
  return {};
}

Pattern find_border(const Mask& wrong, const Extents& extents) {
  const size_t rank = extents.size();
  int64_t depth = 0;
  for_each_wrong(wrong, extents, [&](const Extents& at) {
    int64_t nearest = INT64_MAX;
    for (size_t axis = std::max<size_t>(rank, 2) - 2; axis < rank; ++axis) {
      nearest = std::min({nearest, at[axis], extents[axis] - 1 - at[axis]});
    }
    depth = std::max(depth, nearest + 1);
  });
  if (rank < 2 || depth > 4 || 2 * depth >= std::min(extents[rank - 1], extents[rank - 2])) {
    return {};
  }
  return {fmt::format("all within {} of the border of the last two axes", depth),
          "check the padding, and the tests for coordinates that are out of range"};
}

/// `got` holds the expected tensor with its axes in another order.
Pattern find_transposition(const Array& got, const Array& expected, const Agree& agree) {
  std::vector<int> order(expected.rank());
  std::iota(order.begin(), order.end(), 0);
  const auto fits = [&] {
    Extents moved;
    std::ranges::transform(order, std::back_inserter(moved), [&](int axis) { return expected.extents[axis]; });
    for (int64_t index = 0; index < got.size(); ++index) {
      const Extents at = coordinates_of(index, moved);
      int64_t offset = 0;
      for (int axis = 0; axis < expected.rank(); ++axis) {
        offset = offset * expected.extents[axis] + at[std::ranges::find(order, axis) - order.begin()];
      }
      if (!agree(got.get(index), expected.get(offset))) {
        return false;
      }
    }
    return true;
  };
  while (order.size() <= 6 && std::next_permutation(order.begin(), order.end())) {
    if (fits()) {
      return {fmt::format("the values are right, but transposed to the axes [{}]", fmt::join(order, ",")),
              "index the tensors in row-major order of their own axes"};
    }
  }
  return {};
}

/// `got` follows from the expected values by a simple rule.
Pattern find_rule(const Array& got, const Array& expected, const Agree& agree) {
  const int64_t size = got.size();
  const auto always = [&](const std::function<double(int64_t)>& rule, int64_t margin = 0) {
    int64_t index = margin;
    while (index < size - margin && agree(got.get(index), rule(index))) {
      ++index;
    }
    return index == size - margin;
  };
  if (always([](int64_t /*index*/) { return 0; })) {
    return {"the output is all zeros",
            "see with --trace that the attributes arrive, and that the types are those that the kernel reads"};
  }
  int64_t largest = 0;
  for (int64_t index = 0; index < size; ++index) {
    largest = std::abs(expected.get(index)) > std::abs(expected.get(largest)) ? index : largest;
  }
  const double factor = got.get(largest) / expected.get(largest);
  const double shift = got.get(largest) - expected.get(largest);
  if (std::isfinite(factor) && std::abs(factor - 1) > 1e-2 &&
      always([&](int64_t index) { return factor * expected.get(index); })) {
    return {fmt::format("every value is {:.6g} times the right one", factor),
            "check the scale, and that its attribute arrives"};
  }
  if (std::isfinite(shift) && !agree(got.get(largest), expected.get(largest)) &&
      always([&](int64_t index) { return shift + expected.get(index); })) {
    return {fmt::format("every value is off by {:.6g}", shift), "check the bias, and that its attribute arrives"};
  }
  if (always([&](int64_t index) { return expected.get(index); })) {
    return {"each only just", "if that is only rounding, set --rtol and --atol"};
  }
  for (const int step : {-1, 1}) {
    if (size > 2 * kFewest && always([&](int64_t index) { return expected.get(index + step); }, 1)) {
      return {"the values are right, but one element out of place", "look for an index that is off by one"};
    }
  }
  return find_transposition(got, expected, agree);
}

}  // namespace

Extents coordinates_of(int64_t index, Extents extents) {
  for (auto axis = extents.rbegin(); axis != extents.rend(); ++axis) {
    index /= std::exchange(*axis, index % *axis);
  }
  return extents;
}

Pattern find_place(const Mask& wrong, const Extents& extents) {
  const int64_t size = std::ssize(wrong);
  const int64_t count = std::count(wrong.begin(), wrong.end(), true);
  const int64_t first = std::find(wrong.begin(), wrong.end(), true) - wrong.begin();
  if (count == size || size < kFewest) {
    return {};
  }
  const bool is_tail = first > 0 && wrong.back() && 4 * count >= 3 * (size - first);
  const Pattern slice = find_slice(wrong, extents);
  if (is_tail &&
      (slice.text.empty() || first % model::volume({extents.begin() + 1, extents.end()}) != 0 || first % 32 == 0)) {
    const Pattern tail = {fmt::format("all in the tail, from element {} on", first),
                          "round the number of blocks up, and finish the elements after the last whole vector"};
    return slice.text.empty() ? tail : Pattern{tail.text + ", and " + slice.text, slice.fix};
  }
  return slice.text.empty() ? find_border(wrong, extents) : slice;
}

Pattern find_pattern(const Mask& wrong, const Array& got, const Array& expected, const Agree& agree) {
  const Pattern rule = got.size() >= kFewest ? find_rule(got, expected, agree) : Pattern();
  return rule.text.empty() ? find_place(wrong, got.extents) : rule;
}

Json picture_of(const Mask& wrong, const Extents& extents) {
  constexpr int64_t kMostCells = 64;
  constexpr size_t kMostPlanes = 12;
  const size_t outer = std::max<size_t>(extents.size(), 2) - 2;
  const int64_t width = extents.empty() ? 1 : extents.back();
  const int64_t height = extents.size() < 2 ? 1 : extents[outer];
  const int64_t columns = std::min(width, height == 1 ? 4 * kMostCells : kMostCells);
  const int64_t rows = std::min(height, kMostCells);
  const auto start = [&](int64_t plane) { return wrong.begin() + plane * height * width; };
  std::vector<std::pair<int64_t, int64_t>> planes;  // Less the number wrong, and the index
  for (int64_t plane = 0; plane * height * width < std::ssize(wrong); ++plane) {
    planes.emplace_back(-std::count(start(plane), start(plane + 1), true), plane);
  }
  std::ranges::sort(planes);
  planes.resize(std::min(planes.size(), kMostPlanes));
  std::ranges::sort(planes, {}, &std::pair<int64_t, int64_t>::second);

  Json picture = {{"extents", extents}, {"planes", Json::array()}};
  for (const auto& [count, plane] : planes) {
    std::vector<std::array<int64_t, 2>> cells(rows * columns);  // Wrong, and all
    for (int64_t at = 0; at < height * width; ++at) {
      auto& cell = cells[at / width * rows / height * columns + at % width * columns / width];
      cell = {cell[0] + (start(plane)[at] ? 1 : 0), cell[1] + 1};
    }
    std::vector<std::string> lines(rows);
    for (int64_t cell = 0; cell < rows * columns; ++cell) {
      lines[cell / columns] += static_cast<char>('0' + (9 * cells[cell][0] + cells[cell][1] - 1) / cells[cell][1]);
    }
    const Extents index = coordinates_of(plane, {extents.begin(), extents.begin() + static_cast<int64_t>(outer)});
    picture["planes"].push_back({{"index", index}, {"rows", lines}});
  }
  return picture;
}

}  // namespace plugsmith::checks

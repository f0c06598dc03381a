// Union-find.
#pragma once

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

namespace plugsmith {

class DisjointSets {
 public:
  /// Adds the elements if they are new.
  void join(size_t a, size_t b) {
    const size_t first = find(a);
    const size_t second = find(b);
    parents_[std::max(first, second)] = std::min(first, second);
  }

  /// Each is sorted, and they come in the order of their least elements.
  std::vector<std::vector<size_t>> all() {
    std::map<size_t, size_t> positions;
    std::vector<std::vector<size_t>> sets;
    for (const auto& entry : parents_) {
      const size_t position = positions.try_emplace(find(entry.first), sets.size()).first->second;
      sets.resize(positions.size());
      sets[position].push_back(entry.first);
    }
    return sets;
  }

 private:
  /// The least element of the set.
  size_t find(size_t element) {
    size_t root = parents_.try_emplace(element, element).first->second;
    while (parents_[root] != root) {
      root = parents_[root];
    }
    while (element != root) {
      element = std::exchange(parents_[element], root);
    }
    return root;
  }

  std::map<size_t, size_t> parents_;
};

}  // namespace plugsmith

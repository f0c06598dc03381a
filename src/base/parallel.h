// Loops that use every core.
#pragma once

#include <algorithm>
#include <cstdint>
#include <future>
#include <thread>
#include <vector>

namespace plugsmith {

/// Calls `visit(index)` for each index below `count`, in any order and from several threads.
template <class Visit>
void for_each_in_parallel(int64_t count, const Visit& visit) {
  constexpr int64_t kLeastShare = 1024;
  const int64_t share = std::max(count / std::max(std::thread::hardware_concurrency(), 1U) + 1, kLeastShare);
  const auto visit_share = [&](int64_t first) {
    for (int64_t index = first; index < std::min(first + share, count); ++index) {
      visit(index);
    }
  };
  std::vector<std::future<void>> others;
  for (int64_t first = share; first < count; first += share) {
    others.push_back(std::async(std::launch::async, visit_share, first));
  }
  visit_share(0);
  for (std::future<void>& other : others) {
    other.get();
  }
}

}  // namespace plugsmith

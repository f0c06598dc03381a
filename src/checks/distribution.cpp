// Each element is replaced by its rank among what the oracle gave for it in some runs that are set aside. A run is then
// summed up in statistics of those ranks, and each statistic's distribution over the plugin's runs is held to that over
// the oracle's by the two-sample Kolmogorov-Smirnov test.
#include "base/error.h"
#include "checks/compare.h"
#include "checks/error_locations.h"

namespace plugsmith::checks {
namespace {

using model::Array;

constexpr double kFalseAlarmRate = 1e-9;
constexpr int kRankingRuns = 32;
constexpr int64_t kMostRankedElements = 4096;

/// A run's statistics begin with these. Each ranked element's own follows.
constexpr std::array kPooledStatistics = {"their mean",
                                          "their spread",
                                          "how often they repeat the oracle's",
                                          "their tails",
                                          "the correlation of neighbours",
                                          "the number that are not finite"};

class Ranking {
 public:
  /// `runs` are the oracle's, of one output.
  Ranking(const std::vector<Array>& runs, const Bounds& bounds) : bounds_(bounds) {
    const int64_t size = runs[0].size();
    const int64_t pairs = (std::min(size, kMostRankedElements) + 1) / 2;
    for (int64_t pair = 0; pair < pairs; ++pair) {  // Neighbours, from the first element to the last
      const int64_t first = pairs == 1 ? 0 : pair * (size - 2) / (pairs - 1);
      elements_.insert(elements_.end(), {first, std::min(first + 1, size - 1)});
    }
    for (const int64_t element : elements_) {
      std::vector<double>& values = values_.emplace_back();
      for (const Array& run : runs) {
        values.push_back(ordered(run.get(element)));
      }
      std::ranges::sort(values);
    }
  }

  std::vector<float> statistics(const Array& run) const {
    std::vector<float> all(kPooledStatistics.size());
    for (size_t at = 0; at < elements_.size(); ++at) {
      const std::vector<double>& values = values_[at];
      const double value = ordered(run.get(elements_[at]));
      const double reach = std::isfinite(value) ? 2 * bounds_.at(value) : 0;
      const auto below = std::ranges::lower_bound(values, value - reach) - values.begin();
      const auto through = std::ranges::upper_bound(values, value + reach) - values.begin();
      const auto rank = static_cast<float>(below + through - kRankingRuns);  // 0 in the middle
      all[0] += rank;
      all[1] += std::abs(rank);
      all[2] += static_cast<float>(through - below);
      all[3] += through == 0 || below == kRankingRuns ? 1 : 0;
      all[4] += at % 2 == 1 ? rank * all.back() : 0;
      all.push_back(rank);
    }
    for (int64_t index = 0, count = model::is_float(run.element) ? run.size() : 0; index < count; ++index) {
      all[5] += std::isfinite(run.get(index)) ? 0 : 1;
    }
    return all;
  }

  std::string name_of(size_t statistic, const model::Extents& extents) const {
    return statistic < kPooledStatistics.size()
               ? kPooledStatistics[statistic]
               : "the element at " +
                     model::text_of(coordinates_of(elements_[statistic - kPooledStatistics.size()], extents));
  }

 private:
  static double ordered(double value) { return std::isnan(value) ? INFINITY : value; }

  Bounds bounds_;
  std::vector<int64_t> elements_;
  std::vector<std::vector<double>> values_;  ///< For each of those, sorted
};

/// By run, and then by statistic.
using Statistics = std::vector<std::vector<float>>;

/// The greatest difference between the two empirical distribution functions.
double kolmogorov_distance(const Statistics& a, const Statistics& b, size_t statistic) {
  std::vector<std::pair<float, int>> steps;
  for (size_t run = 0; run < a.size(); ++run) {
    steps.emplace_back(a[run][statistic], 1);
    steps.emplace_back(b[run][statistic], -1);
  }
  std::ranges::sort(steps);
  int lead = 0;
  int most = 0;
  for (size_t at = 0; at + 1 < steps.size(); ++at) {
    lead += steps[at].second;
    most = steps[at].first != steps[at + 1].first ? std::max(most, std::abs(lead)) : most;
  }
  return most / static_cast<double>(a.size());
}

}  // namespace

Comparison compare_distributions(const Draw& plugin, const Draw& oracle, const Tolerance& tolerance) {
  const std::vector<Array> first = plugin();
  std::vector<std::vector<Array>> set_aside;
  for (int run = 0; run < kRankingRuns; ++run) {
    std::vector<Array> outputs = oracle();
    set_aside.resize(outputs.size());
    for (size_t output = 0; output < outputs.size(); ++output) {
      set_aside[output].push_back(std::move(outputs[output]));
    }
  }
  std::vector<Ranking> rankings;
  int64_t elements = 1;
  for (size_t output = 0; output < set_aside.size(); ++output) {
    const Array& expected = set_aside[output][0];
    if (first[output].extents != expected.extents) {
      Comparison shapes = compare(first[output], expected, tolerance);
      shapes.message = fmt::format("output {} {}", output, shapes.message);
      return shapes;
    }
    const model::Element element = model::is_float(expected.element) ? first[output].element : expected.element;
    rankings.emplace_back(set_aside[output], bounds_for(element, expected, tolerance));
    elements += expected.size();
  }

  const int64_t runs = std::clamp<int64_t>(100'000 / elements, 64, 256);  // Fewer elements need more runs.
  std::vector<Statistics> ours(rankings.size());
  std::vector<Statistics> theirs(rankings.size());
  for (int64_t run = 0; run < runs; ++run) {
    const std::vector<Array> got = plugin();
    const std::vector<Array> expected = oracle();
    for (size_t output = 0; output < rankings.size(); ++output) {
      ours[output].push_back(rankings[output].statistics(got[output]));
      theirs[output].push_back(rankings[output].statistics(expected[output]));
    }
  }
  for (size_t output = 0; output < rankings.size(); ++output) {
    const size_t count = ours[output][0].size();
    const double limit = std::sqrt(std::log(2.0 * static_cast<double>(count * rankings.size()) / kFalseAlarmRate) /
                                   static_cast<double>(runs));
    for (size_t statistic = 0; statistic < count; ++statistic) {
      if (const double distance = kolmogorov_distance(ours[output], theirs[output], statistic); distance > limit) {
        return {0, "mismatch",
                fmt::format("the random values of output {} have another distribution: over {} runs they differ in {} "
                            "(by a Kolmogorov distance of {:.2f}, where chance allows {:.2f})",
                            output, runs, rankings[output].name_of(statistic, first[output].extents), distance, limit),
                "check the distribution's parameters, and that each element and each call draws afresh"};
      }
    }
  }
  return {};
}

}  // namespace plugsmith::checks

#include "checks/compare.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "base/error.h"
#include "checks/error_locations.h"

namespace plugsmith::checks {
namespace {

using Proto = onnx::TensorProto;

/// One step of a 16-bit type; for float32, what a short sum in another order may differ by.
double default_rtol(model::Element element, const Tolerance& tolerance) {
  switch (element) {
    case Proto::BFLOAT16: return 0x1p-7;
    case Proto::FLOAT16: return 0x1p-10;
    case Proto::FLOAT: return tolerance.is_chain ? 1e-4 : 1e-5;
    default: return 0;
  }
}

/// A sum may cancel to nearly zero while keeping the rounding errors of its terms, so this scales with the tensor's
/// values. It is never less than what may underflow.
double default_atol(model::Element element, const model::Array& expected, const Tolerance& tolerance) {
  if (!model::is_float(element)) {
    return tolerance.rounds && model::size_of(element) == 1 ? 1 : 0;
  }
  return (tolerance.is_chain ? default_rtol(element, tolerance) : 1e-5) * typical_magnitude(expected) +
         std::max(element == Proto::FLOAT16 ? 0x1p-24 : 0x1p-126, tolerance.least_atol);
}

double distance(const model::Array& a, const model::Array& b, int64_t index) {
  const bool differs =  // Two large integers may be one double.
      !model::is_float(a.element) && !model::is_float(b.element) && a.integer(index) != b.integer(index);
  return std::max(std::abs(a.get(index) - b.get(index)), differs ? 1.0 : 0.0);
}

bool is_untouched(const model::Array& array, int64_t index) {
  const size_t size = model::size_of(array.element);
  return std::string_view(array.bytes).substr(index * size, size).find_first_not_of('\xff') == std::string::npos;
}

/// Whether both are NaN, or `value` is what `wanted` becomes in that type, which it may overflow.
bool agree_beyond_range(double value, double wanted, model::Element element) {
  model::Array rounded = model::Array::zeros(element, {});
  rounded.set(0, wanted);
  return value == rounded.get(0) || (std::isnan(value) && std::isnan(wanted));
}

}  // namespace

double typical_magnitude(const model::Array& array) {
  constexpr size_t kSampleSize = 512;
  constexpr double kLargestPerQuartile = 16;  // The lower quartile of normal magnitudes is 0.32 deviations.
  std::map<uint64_t, double> sample;          // Those with the least hashes are a uniform sample of the distinct ones.
  uint64_t limit = UINT64_MAX;
  double largest = 0;
  for (int64_t index = 0, count = array.size(); index < count; ++index) {
    const double magnitude = std::abs(array.get(index));
    if (magnitude == 0 || !std::isfinite(magnitude)) {
      continue;
    }
    largest = std::max(largest, magnitude);
    const auto bits = std::bit_cast<uint64_t>(magnitude);
    if (const uint64_t hash = (bits ^ bits >> 29) * 0x9e3779b97f4a7c15U; hash < limit) {
      sample.emplace(hash, magnitude);
      if (sample.size() > kSampleSize) {
        limit = sample.extract(std::prev(sample.end())).key();
      }
    }
  }
  std::vector<double> magnitudes;
  for (const auto& [hash, magnitude] : sample) {
    magnitudes.push_back(magnitude);
  }
  std::ranges::sort(magnitudes);
  return magnitudes.empty() ? 0 : std::min(largest, kLargestPerQuartile * magnitudes[(magnitudes.size() - 1) / 4]);
}

Bounds bounds_for(model::Element element, const model::Array& expected, const Tolerance& tolerance) {
  return {tolerance.rtol.value_or(tolerance.slack * default_rtol(element, tolerance)),
          tolerance.atol ? *tolerance.atol : tolerance.slack * default_atol(element, expected, tolerance)};
}

Comparison compare(const model::Array& got, const model::Array& expected, const Tolerance& tolerance,
                   const model::Array& allowance) {
  if (got.extents != expected.extents && !(got.size() == 0 && expected.size() == 0)) {
    return {0, "shape",
            fmt::format("has the shape {}, but should have {}", model::text_of(got.extents),
                        model::text_of(expected.extents))};
  }
  if (expected.element == Proto::UINT64 && got.element == Proto::INT64) {
    return compare(got.converted(expected.element), expected, tolerance, allowance);  // It crossed as its bits.
  }
  const Bounds bounds =
      bounds_for(model::is_float(expected.element) ? got.element : expected.element, expected, tolerance);
  const bool has_allowance = allowance.element != Proto::UNDEFINED && allowance.extents == expected.extents;
  const auto is_allowed = [&](int64_t index, double excess) {
    return has_allowance && (std::isinf(allowance.get(index)) || excess <= allowance.get(index));
  };

  Comparison result;
  Mask mask(got.size());
  int64_t& wrong = result.wrong;
  int64_t untouched = 0;
  int64_t worst = 0;
  double worst_error = -1;
  for (int64_t index = 0, count = got.size(); index < count; ++index) {
    const double value = got.get(index);
    const double wanted = expected.get(index);
    double error = distance(got, expected, index);
    if (std::isfinite(error)) {
      result.max_abs_error = std::max(result.max_abs_error, error);
    } else {
      error = agree_beyond_range(value, wanted, got.element) ? 0 : INFINITY;
    }
    if ((std::isinf(error) || error > bounds.at(wanted)) && !is_allowed(index, error - bounds.at(wanted))) {
      mask[index] = true;
      ++wrong;
      untouched += is_untouched(got, index) ? 1 : 0;
      worst = error > worst_error ? index : worst;
      worst_error = std::max(worst_error, error);
    }
  }
  if (wrong > 0) {
    const auto [kind, words] =
        untouched == wrong ? std::pair("unwritten", "never written") : std::pair("mismatch", "wrong");
    result.kind = kind;
    result.message = fmt::format(
        "has {} of {} elements {}; the worst, at {}, is {:.7g} but should be {:.7g} (rtol {:.3g}, atol {:.3g})", wrong,
        got.size(), words, model::text_of(coordinates_of(worst, got.extents)), got.get(worst), expected.get(worst),
        bounds.rtol, bounds.atol);
    const auto agree = [&](double value, double wanted) { return std::abs(value - wanted) <= 4 * bounds.at(wanted); };
    const Pattern pattern = find_pattern(mask, got, expected, agree);
    result.message += pattern.text.empty() ? "" : "; " + pattern.text;
    result.fix = pattern.fix;
    result.picture = picture_of(mask, got.extents);
  }
  return result;
}

bool are_identical(const std::vector<model::Array>& a, const std::vector<model::Array>& b) {
  return std::ranges::equal(a, b,
                            [](const auto& x, const auto& y) { return x.extents == y.extents && x.bytes == y.bytes; });
}

}  // namespace plugsmith::checks

#include "checks/compare.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "checks/patterns.h"

namespace plugsmith::checks {
namespace {

using Proto = onnx::TensorProto;

/// One step of a 16-bit type; for float32, what a short sum in another order may differ by.
double default_rtol(model::Element element, const Tolerance& tolerance) {
  const double single = tolerance.is_chain ? 1e-4 : 1e-5;
  return element == Proto::BFLOAT16  ? 0x1p-7
         : element == Proto::FLOAT16 ? 0x1p-10
         : element == Proto::FLOAT   ? single
                                     : 0;
}

/// A sum may cancel to nearly zero while keeping the rounding errors of its terms, so this scales with the largest
/// value.
double default_atol(model::Element element, const model::Array& expected, const Tolerance& tolerance) {
  if (!model::is_float(element)) {
    return tolerance.rounds && model::size_of(element) == 1 ? 1 : 0;
  }
  double largest = 0;
  for (int64_t index = 0, count = expected.size(); index < count; ++index) {
    const double magnitude = std::abs(expected.get(index));
    largest = std::isfinite(magnitude) ? std::max(largest, magnitude) : largest;
  }
  return (tolerance.is_chain ? default_rtol(element, tolerance) : 1e-5) * largest +
         (element == Proto::FLOAT16 ? 0x1p-24 : 0);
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

}  // namespace

Comparison compare(const model::Array& got, const model::Array& expected, const Tolerance& tolerance) {
  if (got.extents != expected.extents && !(got.size() == 0 && expected.size() == 0)) {
    return {0, "shape",
            fmt::format("has the shape {}, but should have {}", model::text_of(got.extents),
                        model::text_of(expected.extents))};
  }
  if (expected.element == Proto::UINT64 && got.element == Proto::INT64) {
    return compare(got.converted(expected.element), expected, tolerance);  // It crossed as its bits.
  }
  const model::Element element = model::is_float(expected.element) ? got.element : expected.element;
  const double rtol = tolerance.rtol.value_or(tolerance.slack * default_rtol(element, tolerance));
  const double atol = tolerance.atol ? *tolerance.atol : tolerance.slack * default_atol(element, expected, tolerance);
  model::Array rounded = model::Array::zeros(got.element, {});

  Comparison result;
  Mask mask(got.size());
  int64_t wrong = 0;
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
      rounded.set(0, wanted);  // It may overflow the output's type.
      error = value == rounded.get(0) || (std::isnan(value) && std::isnan(wanted)) ? 0 : INFINITY;
    }
    if (std::isinf(error) || error > atol + rtol * std::abs(wanted)) {
      mask[index] = true;
      ++wrong;
      untouched += is_untouched(got, index) ? 1 : 0;
      std::tie(worst_error, worst) = std::max(std::pair(worst_error, worst), std::pair(error, index),
                                              [](auto a, auto b) { return a.first < b.first; });
    }
  }
  if (wrong > 0) {
    result.kind = untouched == wrong ? "unwritten" : "mismatch";
    result.message = fmt::format(
        "has {} of {} elements {}; the worst, at {}, is {:.7g} but should be {:.7g} (rtol {:.3g}, atol {:.3g})", wrong,
        got.size(), untouched == wrong ? "never written" : "wrong", model::text_of(coordinates_of(worst, got.extents)),
        got.get(worst), expected.get(worst), rtol, atol);
    const auto agree = [&](double value, double wanted) {
      return std::abs(value - wanted) <= 4 * (atol + rtol * std::abs(wanted));
    };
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

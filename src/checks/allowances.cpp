#include "checks/allowances.h"

#include <cmath>

#include "checks/compare.h"
#include "host/rounding.h"

namespace plugsmith::checks {
namespace {

using model::Array;
using Proto = onnx::TensorProto;

/// The plugin and the oracle both err, and a few trials do not find the worst.
constexpr double kMarginOfAllowance = 4;

double movement(const Array& moved, const Array& expected, int64_t index) {
  const double a = moved.get(index);
  const double b = expected.get(index);
  if (a == b || (std::isnan(a) && std::isnan(b))) {
    return 0;
  }
  return std::isfinite(a - b) ? std::abs(a - b) : INFINITY;
}

}  // namespace

Allowances::Allowances(const host::Original& original, const std::vector<Array>& inputs, std::string oracle,
                       const std::vector<Array>& expected, host::Python& python)
    : original_(original), inputs_(inputs), oracle_(std::move(oracle)), expected_(expected), python_(python) {
  for (const Array& output : expected) {
    allowances_.push_back(Array::zeros(Proto::FLOAT, output.extents));
  }
}

std::optional<std::vector<Array>> Allowances::ask(const host::Original& original,
                                                  const std::vector<Array>& inputs) const {
  std::vector<host::Oracle> oracles = foreign_oracles(original, inputs, python_);
  oracles.push_back(plain_reference(original, inputs));
  const auto oracle = std::ranges::find(oracles, oracle_, &host::Oracle::name);
  try {
    return oracle != oracles.end() ? oracle->outputs() : std::nullopt;
  } catch (const host::ScriptError&) {
    return std::nullopt;  // The values may have left its domain.
  }
}

/// A coordinate near 0 is still added to an origin, so no value moves by less than a typical one.
std::vector<Array> Allowances::moved_inputs(double sign) const {
  std::mt19937 random(trials_);
  std::uniform_real_distribution<double> uniform(-1, 1);
  std::vector<Array> moved = inputs_;
  for (Array& input : moved) {
    if (!model::is_float(input.element)) {
      continue;
    }
    // Tuned kernels compute in float32, but some round their samples. Nothing is known of the user's.
    const bool rounds = original_.is_users() || (original_.tuned->is_chain() && &input == moved.data());
    const double error =
        rounds && host::is_narrow(input.element) ? 2 * host::rounding_error_of(input.element) : 0x1p-21;
    const double least = original_.is_users() ? 0 : typical_magnitude(input);
    input = original_.is_users() ? input : input.converted(Proto::FLOAT);
    for (int64_t index = 0, count = input.size(); index < count; ++index) {
      const double value = input.get(index);
      const double step = sign * error * uniform(random) * std::max(std::abs(value), least);
      input.set(index, std::isfinite(value) ? value + step : value);
    }
  }
  return moved;
}

/// A region's exact operators are left alone, so a tie among its inputs stays one. Of a tuned operator only the inputs
/// can be moved, which breaks ties. So they are moved both ways, and the lesser effect counts: a jump shows on one side
/// only.
void Allowances::add_trial() {
  ++trials_;
  std::vector<std::optional<std::vector<Array>>> results;
  if (original_.tuned == nullptr) {
    const onnx::FunctionProto noisy = host::with_rounding_errors(*original_.function, inputs_, trials_);
    results = {ask({&noisy, nullptr}, inputs_)};
  } else {
    results = {ask(original_, moved_inputs(1)), ask(original_, moved_inputs(-1))};
  }
  for (size_t output = 0; output < expected_.size(); ++output) {
    const Array& expected = expected_[output];
    const auto is_comparable = [&](const auto& result) {
      return result && (*result)[output].extents == expected.extents;
    };
    if (!std::ranges::all_of(results, is_comparable) ||
        (original_.tuned != nullptr && !model::is_float(expected.element))) {
      continue;
    }
    Array& allowance = allowances_[output];
    for (int64_t index = 0, count = expected.size(); index < count; ++index) {
      const double moved = std::min(movement((*results.front())[output], expected, index),
                                    movement((*results.back())[output], expected, index));
      allowance.set(index, std::max(allowance.get(index), kMarginOfAllowance * moved));
    }
  }
}

}  // namespace plugsmith::checks

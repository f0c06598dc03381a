// Compares a whole model's outputs, allowing for what rounding errors do to the original's own.
#include "checks/whole_model/outputs.h"

namespace plugsmith::checks {
namespace {

using model::Array;
using Proto = onnx::TensorProto;

constexpr int kMostRuns = 16;
constexpr int kRunsForCounts = 8;  // After so many, a perturbed run seldom moves an element that no other has.
constexpr double kMargin = 2;      // On the largest move of an element

/// The first element that is NaN or infinite where the original has a number that the output's type can hold.
std::optional<int64_t> find_lost_number(const Array& got, const Array& expected) {
  if (got.extents != expected.extents || !model::is_float(got.element)) {
    return std::nullopt;
  }
  Array rounded = Array::zeros(got.element, {});
  for (int64_t index = 0, count = got.size(); index < count; ++index) {
    rounded.set(0, expected.get(index));
    if (std::isnan(got.get(index)) ? !std::isnan(rounded.get(0))
                                   : std::isinf(got.get(index)) && std::isfinite(rounded.get(0))) {
      return index;
    }
  }
  return std::nullopt;
}

/// An output that is outside the tolerance, and how far the original's own has moved so far.
class Dispute {
 public:
  Dispute(std::string name, Array got, const Array& expected, const Tolerance& tolerance)
      : name_(std::move(name)),
        got_(std::move(got)),
        expected_(expected),
        tolerance_(tolerance),
        result_(compare(got_, expected, tolerance)),
        disputed_(result_.kind == "shape" ? expected.size() : result_.wrong) {}

  const std::string& name() const { return name_; }
  const Comparison& result() const { return result_; }
  int64_t disputed() const { return disputed_; }
  bool is_open() const { return !result_.kind.empty(); }
  bool has_lost_number() const { return find_lost_number(got_, expected_).has_value(); }

  /// Takes one more perturbed run into account.
  void weigh(const Array& exact, const Array& moved) {
    ++runs_;
    if (moved.extents != exact.extents) {  // A selection has flipped.
      ++reshaped_runs_;
      if (result_.kind == "shape" || reshaped_runs_ == kMostRuns) {
        result_.kind.clear();
      }
      return;
    }
    if (result_.kind == "shape" || exact.extents != expected_.extents) {
      return;
    }
    const int64_t surprises = compare(moved.converted(got_.element), exact, tolerance_, allowance_).wrong;
    widen_allowance(exact, moved);
    result_ = compare(got_, expected_, tolerance_, allowance_);
    // Among many near ties, each run flips a few that no other has.
    if (runs_ >= kRunsForCounts && result_.wrong <= surprises && result_.max_abs_error <= 2 * largest_move_) {
      result_.kind.clear();
    }
  }

 private:
  void widen_allowance(const Array& exact, const Array& moved) {
    if (allowance_.element == Proto::UNDEFINED) {
      allowance_ = Array::zeros(Proto::DOUBLE, exact.extents);
    }
    const bool is_index = !model::is_float(exact.element) && model::size_of(exact.element) > 1;
    for (int64_t index = 0, count = exact.size(); index < count; ++index) {
      const double before = exact.get(index);
      const double after = moved.get(index);
      if (before == after || (std::isnan(before) && std::isnan(after))) {
        continue;
      }
      const double move = std::abs(after - before);
      const bool is_bounded = std::isfinite(move) && !is_index;
      largest_move_ = std::isfinite(move) ? std::max(largest_move_, move) : largest_move_;
      allowance_.set(index, is_bounded ? std::max(allowance_.get(index), kMargin * move) : INFINITY);
    }
  }

  std::string name_;
  Array got_;
  const Array& expected_;
  Tolerance tolerance_;
  Comparison result_;
  int64_t disputed_;
  Array allowance_;
  double largest_move_ = 0;
  int runs_ = 0;
  int reshaped_runs_ = 0;
};

void settle(std::vector<Dispute>& disputes, const Sensitivity& sensitivity) {
  for (int seed = 1; seed <= kMostRuns && std::ranges::any_of(disputes, &Dispute::is_open); ++seed) {
    Arrays moved;
    try {
      moved = sensitivity.perturbed(seed);
    } catch (const Error&) {
      return;  // Then nothing more is excused.
    }
    for (Dispute& dispute : disputes) {
      if (dispute.is_open() && moved.contains(dispute.name())) {
        dispute.weigh(sensitivity.exact.at(dispute.name()), moved.at(dispute.name()));
      }
    }
  }
}

/// The last layer of an engine in 16 bits rounds a float32 output as much as one of that type.
double slack_for(model::Element element, Precision precision) {
  if (element != Proto::FLOAT || storage_of(precision) == Proto::FLOAT) {
    return 1;
  }
  return precision == Precision::kFloat16 ? 10 : 80;
}

}  // namespace

OutputComparison compare_outputs(const Arrays& got, const Arrays& expected, const Tolerance& tolerance,
                                 Precision precision, const Sensitivity* sensitivity) {
  std::vector<Dispute> disputes;
  for (const auto& [name, wanted] : expected) {
    const auto found = got.find(name);
    if (found == got.end()) {
      return {{0, "shape", "is missing"}, name};
    }
    const Array& array = found->second;
    if (model::size_of(array.element) == 0 || model::size_of(wanted.element) == 0) {  // Strings or a sequence
      if (array.bytes != wanted.bytes) {
        return {{0, "mismatch", "differs"}, name};
      }
      continue;
    }
    // TensorRT has no float64, and an engine's bfloat16 comes as float32.
    model::Element element = array.element == Proto::DOUBLE ? Proto::FLOAT : array.element;
    element = wanted.element == Proto::BFLOAT16 ? Proto::BFLOAT16 : element;
    Tolerance own = tolerance;
    own.slack = slack_for(element, precision);
    if (const Dispute& dispute = disputes.emplace_back(name, array.converted(element), wanted, own);
        dispute.has_lost_number()) {
      Comparison loss = dispute.result();
      loss.message += "; it has NaN or infinite values where there should be numbers";
      return {loss, name};
    }
  }
  if (sensitivity != nullptr && !(tolerance.rtol && tolerance.atol)) {
    settle(disputes, *sensitivity);
  }
  OutputComparison all;
  for (const Dispute& dispute : disputes) {
    if (dispute.is_open()) {
      return {dispute.result(), dispute.name()};
    }
    all.result.max_abs_error = std::max(all.result.max_abs_error, dispute.result().max_abs_error);
    all.excused += dispute.disputed();
  }
  return all;
}

}  // namespace plugsmith::checks

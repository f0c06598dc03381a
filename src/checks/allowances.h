// How far an oracle's own results move under errors of the size of rounding. A right plugin may be as far from them.
#pragma once

#include "host/oracle.h"

namespace plugsmith::checks {

class Allowances {
 public:
  static constexpr int kMostTrials = 16;

  /// For the oracle of that name, which gave `expected` for `inputs`. The arguments must outlive it.
  Allowances(const host::Original& original, const std::vector<model::Array>& inputs, std::string oracle,
             const std::vector<model::Array>& expected, host::Python& python);

  /// Each trial may raise the allowances.
  void add_trial();

  /// For each output, as `compare` takes it.
  const std::vector<model::Array>& values() const { return allowances_; }

 private:
  std::optional<std::vector<model::Array>> ask(const host::Original& original,
                                               const std::vector<model::Array>& inputs) const;
  std::vector<model::Array> moved_inputs(double sign) const;

  const host::Original& original_;
  const std::vector<model::Array>& inputs_;
  std::string oracle_;
  const std::vector<model::Array>& expected_;
  host::Python& python_;
  std::vector<model::Array> allowances_;
  int trials_ = 0;
};

}  // namespace plugsmith::checks

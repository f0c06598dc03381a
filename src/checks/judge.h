// Holds a case's outputs to its oracles.
#pragma once

#include "checks/cases/cases.h"
#include "checks/result.h"

namespace plugsmith::checks {

/// One execution of the plugin.
struct Run {
  std::string setting;  ///< Empty for the first
  Outputs outputs;
};

/// The first disagreement, or else the largest error. Outputs that `expected` lacks are not compared.
Comparison compare_all(const Outputs& got, const Outputs& expected, const Tolerance& tolerance,
                       const std::string& setting = "", const Outputs& allowances = {});

class Judge {
 public:
  Judge(const Case& test, const Tolerance& tolerance, Python& python);
  Judge(const Judge&) = delete;
  Judge& operator=(const Judge&) = delete;

  const Tolerance& tolerance() const { return tolerance_; }

  /// The outputs of the first oracle that can say; else null.
  const Outputs* expected();

  /// A Flaw if the plugin declares other shapes than those.
  void check_shapes(const std::vector<runtime::TensorSpec>& declared);

  /// A Flaw unless the runs agree with one of the oracles, each of which has its faults. False if none could say.
  bool check_values(const std::vector<Run>& runs, Log& log);

  /// The same for a random plugin, by the distribution of its results.
  bool check_distribution(const Draw& plugin, Log& log);

  /// Whether the model declares the inputs' shapes, and an oracle that is not plugsmith's takes them. Gives its name.
  std::optional<std::string> acceptor();

  /// The allowance of each `expected` output, as `compare` takes it. They are measured once a comparison needs them.
  const Outputs& allowances() const { return allowances_; }
  void allow(Outputs allowances) { allowances_ = std::move(allowances); }

 private:
  const Outputs* answer(size_t oracle);
  Comparison compare_runs(const std::vector<Run>& runs, const Outputs& expected, const Outputs& allowances) const;
  Comparison compare_with(size_t oracle, const std::vector<Run>& runs);
  bool may_decide(size_t oracle, bool has_dissent);
  void report_agreement(const Oracle& oracle, double error, const std::string& dissenter, Log& log) const;
  std::string blame(const std::vector<Run>& runs);

  const Case& test_;
  Tolerance tolerance_;
  Python& python_;
  Sample inputs_;  ///< As the oracles take them
  Outputs allowances_;
  std::vector<Oracle> oracles_;
  size_t independent_ = 0;  ///< How many of them are not plugsmith's
  std::map<size_t, std::optional<Outputs>> answers_;
};

}  // namespace plugsmith::checks

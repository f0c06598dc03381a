// Holds a case's outputs to its oracles.
#pragma once

#include "checks/compare.h"
#include "checks/distribution.h"
#include "checks/result.h"
#include "host/cases.h"

namespace plugsmith::checks {

using Outputs = std::vector<model::Array>;

/// One execution of the plugin.
struct Run {
  std::string setting;  ///< Empty for the first
  Outputs outputs;
};

/// The first disagreement, or else the largest error. Outputs that `expected` lacks are not compared.
Comparison compare_all(const Outputs& got, const Outputs& expected, const Tolerance& tolerance,
                       const std::string& setting = "", const Outputs& allowances = {});

/// With what follows from the kind of plugin.
Tolerance tolerance_for(const host::Case& test, Tolerance tolerance);

class Judge {
 public:
  Judge(const host::Case& test, const Tolerance& tolerance, host::Python& python);
  Judge(const Judge&) = delete;
  Judge& operator=(const Judge&) = delete;

  /// By the first oracle that can say; else null.
  const Outputs* expected();

  /// A Flaw if the plugin declares other shapes than those.
  void check_shapes(const std::vector<host::TensorSpec>& declared);

  /// A Flaw unless the runs agree with one of the oracles, each of which has its faults. False if none could say.
  bool check_values(const std::vector<Run>& runs, Log& log);

  /// The same for a random plugin, by the distribution of its results.
  bool check_distribution(const Draw& plugin, Log& log);

  /// Whether the model declares the inputs' shapes, and an oracle that is not plugsmith's takes them. Gives its name.
  std::optional<std::string> acceptor();

  /// For each of the `expected` outputs, as `compare` takes it. They are only measured once a comparison needs them.
  const Outputs& allowances() const { return allowances_; }
  void allow(Outputs allowances) { allowances_ = std::move(allowances); }

 private:
  const Outputs* answer(size_t oracle);
  Comparison compare_runs(const std::vector<Run>& runs, const Outputs& expected, const Outputs& allowances) const;
  Comparison compare_with(size_t oracle, const std::vector<Run>& runs);
  bool may_decide(size_t oracle, bool has_dissent);
  void report_agreement(const std::string& oracle, double error, const std::string& dissenter, Log& log) const;
  std::string blame(const std::vector<Run>& runs);

  const host::Case& test_;
  Tolerance tolerance_;
  host::Python& python_;
  Outputs inputs_;
  Outputs allowances_;
  std::vector<host::Oracle> oracles_;
  size_t independent_ = 0;  ///< How many of them are not plugsmith's
  std::map<size_t, std::optional<Outputs>> answers_;
};

}  // namespace plugsmith::checks

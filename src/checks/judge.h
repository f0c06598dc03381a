// Holds a case's outputs to its oracles.
#pragma once

#include "checks/compare.h"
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
                       const std::string& setting = "");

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

 private:
  const Outputs* answer(size_t oracle);
  Comparison compare_runs(const std::vector<Run>& runs, const Outputs& expected) const;
  std::string blame(const std::vector<Run>& runs);

  const host::Case& test_;
  Tolerance tolerance_;
  Outputs inputs_;
  std::vector<host::Oracle> oracles_;
  size_t independent_ = 0;  ///< How many of them are not plugsmith's
  std::map<size_t, std::optional<Outputs>> answers_;
};

}  // namespace plugsmith::checks

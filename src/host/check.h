// Checks each plugin node against an oracle, in a child process.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "host/cases.h"
#include "host/compare.h"

namespace plugsmith::host {

struct Finding {
  std::string plugin;
  std::string kind;
  std::string message;
};

/// How one plugin fared, over all of its nodes.
struct PluginCheck {
  std::set<std::string> compared_nodes;
  std::set<std::string> oracles;
  std::set<std::string> sources;
  std::set<std::string> notes;
  double max_abs_error = 0;
  bool failed = false;

  const char* status() const { return failed ? "failed" : compared_nodes.empty() ? "skipped" : "passed"; }
};

struct CheckResult {
  std::string device;  ///< "gpu" or "cpu"; empty if nothing was checked
  std::string device_name;
  std::map<std::string, PluginCheck> plugins;
  std::vector<Finding> findings;
};

CheckResult check(const Subject& subject, const Tolerance& tolerance);

}  // namespace plugsmith::host

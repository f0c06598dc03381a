// Runs one case under chosen conditions. Each probe changes one of them, and so knows what to blame.
#pragma once

#include "checks/judge.h"

namespace plugsmith::checks {

/// The defaults are the kindest that TensorRT could give.
struct Conditions {
  host::Life life = host::Life::kRestored;
  size_t tactic = 0;  ///< Its position among the plugin's
  unsigned char output_fill = 0;
  unsigned char workspace_fill = 0;
  bool reverse = false;
  bool wide_offsets = false;  ///< For a generated plugin
};

struct Trial {
  const host::Plugins& plugins;
  const host::Creator& creator;
  const host::Case& test;
  Tolerance tolerance;
  Log& log;

  host::Device& device() const { return plugins.device(); }

  /// For a profile from `least` to `most`. Without `least`, the two are one.
  host::Instance build(const std::vector<host::Value>& most, host::Life life = host::Life::kRestored,
                       const std::vector<host::Value>* least = nullptr) const;
  host::Bindings bind(const std::vector<host::Value>& inputs, const host::Tensors& tensors,
                      size_t workspace_bytes) const;

  /// Waits for them. Scratch is left out.
  Outputs results(const host::Bindings& bindings) const;

  /// With a plugin of its own. A Flaw if it changes an input.
  Outputs run(const Conditions& conditions, const std::vector<host::Value>& inputs) const;
  Outputs run(const Conditions& conditions) const { return run(conditions, test.inputs); }

  /// A Flaw that begins with `when`, if the two differ by more than the plugin does from itself: `again` repeats the
  /// run that gave `usual`.
  void expect_same(const Outputs& got, const Outputs& usual, const std::function<Outputs()>& again,
                   const std::string& kind, const std::string& when, const std::string& fix = "") const;

  /// Runs it under `changed` conditions, and lays any difference or failure to that kind.
  Outputs vary(const Conditions& changed, const Conditions& before, const Outputs& usual, const std::string& kind,
               const std::string& when, const std::string& fix = "") const;
};

}  // namespace plugsmith::checks

// Runs one case under chosen conditions. Each probe changes one of them, and so knows what to blame.
#pragma once

#include "checks/judge.h"

namespace plugsmith::checks {

/// The defaults are the kindest that TensorRT could give.
struct Conditions {
  runtime::Life life = runtime::Life::kRestored;
  size_t tactic = 0;  ///< Its position among the plugin's
  unsigned char output_fill = 0;
  unsigned char workspace_fill = 0;
  bool reverse = false;
  bool wide_offsets = false;  ///< For a generated plugin
  std::vector<Format> formats = {};
};

struct Trial {
  const runtime::Plugins& plugins;
  const runtime::Creator& creator;
  const Case& test;
  Tolerance tolerance;
  Log& log;

  runtime::Device& device() const { return plugins.device(); }

  /// The plugin for a profile from `least` to `most`. Without `least`, the two are one.
  runtime::Instance build(const std::vector<Value>& most, runtime::Life life = runtime::Life::kRestored,
                          const std::vector<Value>* least = nullptr) const {
    return instantiate(creator, test.node, most, test.axes, life, least);
  }
  runtime::Invocation invoke() const { return {plugins, test.node, test.inputs, test.axes}; }
  runtime::Bindings bind(const std::vector<Value>& inputs, const runtime::Tensors& tensors,
                         size_t workspace_bytes) const;

  /// Waits for the outputs. The scratch output and spare rows are left out.
  Outputs results(const runtime::Bindings& bindings) const;

  /// Runs a plugin of its own. A Flaw if it changes an input.
  Outputs run(const Conditions& conditions, const std::vector<Value>& inputs) const;
  Outputs run(const Conditions& conditions) const { return run(conditions, test.inputs); }

  /// A Flaw that begins with `when`, if the two differ by more than the plugin does from itself: `again` repeats the
  /// run that gave `usual`, if that was not under the default conditions.
  void expect_same(const Outputs& got, const Outputs& usual, const std::string& kind, const std::string& when,
                   const std::string& fix = "", const std::function<Outputs()>& again = nullptr) const;

  /// Runs it under `changed` conditions, and lays any difference or failure to that kind.
  Outputs vary(const Conditions& changed, const Conditions& before, const Outputs& usual, const std::string& kind,
               const std::string& when, const std::string& fix = "") const;
};

}  // namespace plugsmith::checks

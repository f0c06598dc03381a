// The optional signatures that a plugin beside a convolution offers, so that TensorRT need not reformat its tensors.
// TensorRT times them against the linear one.
#pragma once

#include "compiler/region.h"
#include "operator/operators.h"
#include "plan/plugin_call.h"

namespace plugsmith::plan {

class Combinations {
 public:
  Combinations(const model::Graph& graph, const op::Operators& operators, const Options& options);

  /// Gives the call those of the operator's that suit its tensors.
  void offer(const op::Tuned& tuned, const model::Scope& scope, PluginCall& call) const;

  /// The region with float16 ports, if the builder may choose that type, and with channel-last ones.
  std::vector<compiler::Region> alternatives(const compiler::Region& region, const model::Scope& scope) const;

 private:
  bool may_be_half(const op::Port& port) const;

  bool builder_lowers_;
  std::set<std::string> kept_in_float32_;
};

}  // namespace plugsmith::plan

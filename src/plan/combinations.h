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

  /// The region with 16-bit ports, if the builder may choose those types, and with channel-last ones.
  std::vector<compiler::Region> alternatives(compiler::Region region, const model::Scope& scope) const;

 private:
  std::optional<compiler::Region> lowered(compiler::Region region, const model::Scope& scope,
                                          model::Element element) const;

  bool builder_lowers_;
  std::vector<model::Element> lowered_types_;  ///< What a weakly typed network may make of float32
  std::set<std::string> kept_in_float32_;
};

}  // namespace plugsmith::plan

// The steps of a loop that tracing has unrolled.
#pragma once

#include <map>

#include "model/graph.h"

namespace plugsmith::plan {

/// A step has the nodes that its result needs, and no earlier one's does. The first so has all that comes before the
/// loop. The others are alike, node for node.
struct Steps {
  static constexpr int kFewest = 8;  ///< That are worth a look

  /// Where a node of each step gets an input from.
  struct Operand {
    enum class Kind {
      kShared,    ///< One tensor for all steps, or equal constants
      kOwn,       ///< An output of a node of the same step
      kPrevious,  ///< One of the step before
      kCounter,   ///< An integer constant that grows evenly
    };

    Kind kind;
    size_t node = 0;  ///< The position in its step
    int output = 0;
    int64_t stride = 0;

    bool operator==(const Operand&) const = default;
  };

  const onnx::NodeProto& node(size_t step, size_t position) const { return *scope->site(sites[step][position]).node; }

  const model::Scope* scope;
  std::vector<std::vector<size_t>> sites = {};              ///< Those of each step, in order. The last has its result.
  std::map<size_t, size_t> step_of = {};                    ///< By site
  std::map<std::pair<size_t, int>, Operand> operands = {};  ///< By a node's position in its step, and its input
};

/// `results` has a tensor of each step. Nothing if the steps are not alike.
std::optional<Steps> find_steps(const model::Scope& scope, const std::vector<std::string>& results);

}  // namespace plugsmith::plan

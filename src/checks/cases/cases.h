// The inputs on which each plugin node of a model is checked or timed.
#pragma once

#include "checks/semantics/semantics.h"
#include "checks/subject.h"
#include "runtime/invocation.h"

namespace plugsmith::checks {

/// Generated values are seeded: equal nodes with equal shapes get the same ones.
constexpr const char* kGenerated = "generated values";
constexpr const char* kFromGenerated = "the model's activations from generated inputs";

struct Case {
  const onnx::NodeProto& node;
  const Semantics& semantics;
  const std::vector<Value>& inputs;
  std::string source;  ///< kGenerated, or such as "the model's activations"
  runtime::Axes axes = {};
  std::optional<Oracle> oracle = {};  ///< It replaces those of the semantics. An output that it lacks has no type.
  std::string variant = {};           ///< The name of a Variant, if it is one

  /// Where and on what: node "warp" (GridSample) on generated values float32[1,2].
  std::string describe() const;
};

struct Visitor {
  /// Says whether the model's run may go on through the node.
  std::function<bool(const Case&)> visit;
  bool is_thorough = false;  ///< Each node starts with small, odd shapes, and one of each kind ends with its Variants.
  bool is_quiet = false;     ///< It wants no warnings of what could not be tried.
};

/// Visits each node with its real activations, if the model can be run. One that this does not reach gets generated
/// values of the shapes that the model declares.
void for_each_case(const Subject& subject, const runtime::Plugins& plugins, const Visitor& visitor);

}  // namespace plugsmith::checks

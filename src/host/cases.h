// The inputs on which each plugin node of a model is checked or timed.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "host/inputs.h"
#include "host/invocation.h"
#include "host/oracle.h"
#include "host/references.h"
#include "model/model.h"
#include "model/tuned.h"

namespace plugsmith::host {

/// A model with plugin nodes, and all that is needed to run it.
struct Subject {
  model::Model& model;
  onnx::ModelProto originals;  ///< See plan::Rewiring.
  Setup setup;
  std::optional<Arrays> inputs;     ///< The user's, if any
  std::vector<InputShapes> shapes;  ///< Sizes at which to run the model on invented inputs
  bool incomplete = false;          ///< Some nodes are unresolved, so the model may not run to its end.
  bool is_foreign = false;          ///< Every node that the libraries serve counts, whoever wrote it.
  bool is_frugal = false;           ///< No LargeWeight is held twice, even if a check must then be left out.
  Reference reference = {};
  std::shared_ptr<Python> python = std::make_shared<Python>();  ///< One worker reads the files and runs the oracles.
};

/// Generated values are seeded: equal nodes with equal shapes get the same ones.
constexpr const char* kGenerated = "generated values";
constexpr const char* kFromGenerated = "the model's activations from generated inputs";

struct Case {
  const onnx::NodeProto& node;
  const Original* original;  ///< Null if plugsmith does not know what the node means
  const std::vector<Value>& inputs;
  std::string source;  ///< kGenerated, or such as "the model's activations"
  Axes axes = {};
  std::optional<Oracle> oracle = {};  ///< It goes before the original's. An output that it lacks has no type.
  std::string variant = {};           ///< The name of a Variant, if it is one

  /// Null for a generated plugin too.
  const model::Tuned* tuned() const { return original != nullptr ? original->tuned.get() : nullptr; }
  bool is_users() const { return original != nullptr && original->is_users(); }
};

struct Visitor {
  /// Says whether the model's run may go on through the node.
  std::function<bool(const Case&)> visit;
  bool small_too = false;
  bool variants_too = false;
  bool is_quiet = false;  ///< No warnings of what could not be tried
};

/// Visits each node with its real activations, if the model can be run. One that this does not reach gets generated
/// values of the shapes that the model declares. With `small_too`, each first gets generated values of small, odd
/// shapes. With `variants_too`, one node of each kind ends with its Variants.
void for_each_case(const Subject& subject, const Plugins& plugins, const Visitor& visitor);

}  // namespace plugsmith::host

// The inputs on which each plugin node of a rewired model is checked or timed.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "host/inputs.h"
#include "host/oracle.h"
#include "host/plugins.h"
#include "model/model.h"
#include "model/tuned.h"

namespace plugsmith::host {

/// A rewired model, with all that is needed to run it.
struct Subject {
  model::Model& model;
  onnx::ModelProto originals;  ///< See plan::Rewiring.
  Setup setup;
  std::optional<Arrays> inputs;     ///< The user's, if any
  std::vector<InputShapes> shapes;  ///< Sizes at which to run the model on invented inputs
  bool incomplete = false;          ///< Some nodes are unresolved, so the model may not run to its end.
};

/// Generated values are seeded: equal nodes with equal shapes get the same ones.
constexpr const char* kGenerated = "generated values";
constexpr const char* kFromGenerated = "the model's activations from generated inputs";

struct Case {
  const onnx::NodeProto& node;
  const Original& original;
  const std::vector<Value>& inputs;
  std::string source;  ///< kGenerated, or such as "the model's activations"

  /// "float32[1,3,8,8]" for each input.
  std::vector<std::string> describe_inputs() const;
};

/// Visits each node with its real activations, if the model can be run. One that this does not reach gets generated
/// values of the shapes that the model declares. With `small_too`, each first gets generated values of small, odd
/// shapes.
void for_each_case(const Subject& subject, const Plugins& plugins, Python& python, bool small_too,
                   const std::function<void(const Case&)>& visit);

}  // namespace plugsmith::host

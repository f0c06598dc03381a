// What is checked, and how the user wants that done.
#pragma once

#include "checks/compare.h"
#include "checks/oracle/references.h"
#include "plan/registry.h"
#include "runtime/inputs.h"
#include "runtime/plugins.h"

namespace plugsmith::checks {

/// A model with plugin nodes, and all that is needed to run it.
struct Subject {
  model::Model& model;
  const plan::Registry& registry;
  onnx::ModelProto originals = {};  ///< The nodes that each plugin node replaced
  runtime::Setup setup = {};
  std::optional<Arrays> inputs = {};              ///< The user's, if any
  std::vector<runtime::InputShapes> shapes = {};  ///< Sizes at which to run the model on generated inputs
  bool incomplete = false;                        ///< Some nodes are unresolved, so the model may not run to its end.
  bool covers_served_nodes = false;               ///< Every node that the libraries serve is checked, whoever wrote it.
  Reference reference = {};
  std::shared_ptr<Python> python = std::make_shared<Python>();  ///< One worker reads the files and runs the oracles.
};

struct Settings {
  Tolerance tolerance;
  std::optional<double> timeout;  ///< Seconds for one call into a plugin
  bool trace = false;
  bool timings = false;
  std::string save;      ///< Every case is kept in this folder.
  std::string failures;  ///< Without `save`, the cases that fail are kept in this one.
  std::string sources;   ///< The output folder that the library comes from, if any
};

}  // namespace plugsmith::checks

// Makes the rewired model from the user's and a plan. TensorRT's rules for plugin nodes are kept here.
#pragma once

#include "plan/plan.h"

namespace plugsmith::plan {

/// One creator of the library.
struct Plugin {
  std::string name;  ///< That of its type, unless it was given another or needs a suffix
  op::PluginType type;
  std::shared_ptr<const op::Implementation> implementation = nullptr;  ///< A spec's plugin has none outside a model.
  std::vector<std::string> nodes = {};  ///< The labels of the user's nodes that it replaces
  std::set<std::string> variants = {};  ///< Those that its nodes need: see op::Implementation
  std::set<std::string> combinations = {};

  /// See op::Implementation.
  std::string source() const { return implementation != nullptr ? implementation->source(name, combinations) : ""; }
};

constexpr const char* kSizesDomain = "plugsmith.sizes";

struct Rewired {
  model::Model model;
  std::vector<Plugin> plugins = {};

  /// For the checks: each call's `original`, in a function that is named after its node. If it has shape inputs, its
  /// `sizes` have the same name in kSizesDomain.
  onnx::ModelProto originals = {};
};

struct Naming {
  std::string name_space;

  /// Gives a call's plugin a name of the caller's choice. It may be null.
  std::function<std::string(const PluginCall&)> plugin = nullptr;
};

/// A hash of the graph's structure, which does not depend on its weights or its path.
std::string default_namespace(const onnx::ModelProto& model);

/// `model` is the one that the plan was made from. Any of the plan's replacements may have been taken out.
Rewired apply(model::Model model, const Plan& plan, const op::Operators& operators, const Naming& naming);

}  // namespace plugsmith::plan

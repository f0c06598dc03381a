// Turns the planned nodes into plugin nodes. TensorRT's rules for those are kept here, so that no operator has to.
#pragma once

#include <string>
#include <vector>

#include "plan/plan.h"

namespace plugsmith::plan {

/// One creator of the library, and the nodes that use it.
struct Plugin {
  std::string name;  ///< That of `type`, or with a suffix
  model::PluginType type;
  std::shared_ptr<const compiler::Compiled> generated;  ///< Null for a tuned one
  std::vector<std::string> nodes = {};                  ///< Those that it replaces
};

constexpr const char* kSizesDomain = "plugsmith.sizes";

struct Rewiring {
  std::vector<Plugin> plugins;

  /// For checks: each replaced node or region, in a function that is named after the node that took its place. A region
  /// declares its inputs. If it has shape inputs, a function of the same name in kSizesDomain computes them.
  onnx::ModelProto originals;
};

/// The node by itself, with its tensors renamed so that equal nodes give equal functions.
onnx::FunctionProto as_function(onnx::NodeProto node, const model::Opsets& opsets);

/// A hash of the graph's structure, which does not depend on its weights or its path.
std::string default_namespace(const onnx::ModelProto& model);

/// If the selection is portable, each plugin node also gets a local function, which other runtimes use in its place.
Rewiring rewire(model::Model& model, const Plan& plan, const std::string& name_space, const Selection& selection);

}  // namespace plugsmith::plan

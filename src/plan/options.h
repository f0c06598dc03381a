// What the user asks of a plan.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "operator/plugin_node.h"
#include "target/release.h"

namespace plugsmith::plan {

/// Nodes that are to be replaced even if TensorRT could import them.
struct Selection {
  std::set<std::string> op_types = {};
  std::set<std::string> labels = {};
  std::set<std::string> functions = {};  ///< Local functions, all of whose nodes are selected

  bool has(const onnx::NodeProto& node) const;

  /// An Error if it names something that the model lacks.
  void check(const onnx::ModelProto& model) const;

  /// Adds the functions of the selected calls, and those that they call.
  void add_callees(const onnx::ModelProto& model);
};

struct Options {
  target::Target target = target::Target::parse("any");
  std::vector<op::PluginKey> served = {};  ///< The plugins that the user has already
  Selection selection = {};
  bool optimize = false;       ///< Whether every node and pattern that has a tuned operator gets it
  bool portable = false;       ///< Whether each plugin node gets a local function, for other runtimes
  bool only_selected = false;  ///< Whether all other nodes stay as they are, even those that TensorRT refuses
  bool fuses = true;           ///< Whether a generated plugin may take more than one node

  int32_t capacity = 0;          ///< The most rows of every plugin that makes new ones; 0 leaves each its own
  bool overflow_output = false;  ///< Whether the model gets op::kOverflowOutput even if no plugin can overflow

  /// Without this, external data counts as zeros where a pass folds weights. The plan is the same but for those values,
  /// and cannot be applied.
  bool reads_external_data = true;
};

}  // namespace plugsmith::plan

// What the user asks of a plan.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "model/model.h"
#include "model/node.h"
#include "operator/plugin_node.h"
#include "plan/blame.h"
#include "target/release.h"

namespace plugsmith::plan {

/// Nodes that are to be replaced even if TensorRT could import them.
struct Selection {
  std::set<std::string> op_types = {};
  std::set<std::string> labels = {};
  std::set<std::string> functions = {};  ///< Local functions, all of whose nodes are selected

  bool has(const onnx::NodeProto& node) const;

  /// A node that the model lacks is an Error, and a type that it lacks a note.
  void check(const onnx::ModelProto& model) const;

  /// Adds the functions of the selected calls, and those that they call.
  void add_callees(const onnx::ModelProto& model);
};

/// As in trtexec's flags: an input's extents, or its values if it is a shape tensor.
using InputShapes = std::map<std::string, model::Extents>;

/// Gives the largest finite magnitude that each of those tensors reaches when the model runs, as far as it can tell.
/// It is negative for one in a body that did not run.
using Measure = std::function<std::map<std::string, double>(const model::Model&, const std::set<std::string>&)>;

struct Options {
  target::Target target = target::Target::parse("any");
  std::vector<op::PluginKey> served = {};  ///< The plugins that the user has already
  Selection selection = {};
  bool optimize = false;       ///< Whether every node and pattern that has a tuned operator gets it
  bool portable = false;       ///< Whether each plugin node gets a local function, for other runtimes
  bool only_selected = false;  ///< Whether all other nodes stay as they are, even those that TensorRT refuses
  bool fuses = true;           ///< Whether a generated plugin may take more than one node

  std::set<std::string> declined = {};  ///< The labels of nodes that `optimize` passes over
  std::vector<Blame> blames = {};
  bool faster_dynamic_shapes = true;  ///< Whether TensorRT 8.6 may keep that preview feature on
  bool uses_tables = true;  ///< Without them, the user's nodes count as native until they are blamed. It is for tests.

  std::vector<InputShapes> likely_shapes = {};  ///< Some that the engine must take
  InputShapes largest_shapes = {};              ///< It need not take larger ones.

  bool requantizes = false;  ///< Whether values may change, so that asymmetric quantization becomes symmetric
  model::Element precision = onnx::TensorProto::FLOAT;  ///< What float32 tensors become, where that does no harm
  bool builder_lowers = false;  ///< Whether TensorRT may run float32 layers in float16, in a weakly typed network
  bool all_variants = false;    ///< Whether plugins also get the types and modes that the model does not reach
  Measure measure = nullptr;    ///< For that conversion. It may be null.

  int32_t capacity = 0;          ///< The most rows of every plugin that makes new ones; 0 leaves each its own
  bool overflow_output = false;  ///< Whether the model gets op::kOverflowOutput even if no plugin can overflow

  /// Without this, external data counts as zeros where a pass folds weights. The plan is the same but for those values,
  /// and cannot be applied.
  bool reads_external_data = true;

  bool optimizes(const onnx::NodeProto& node) const { return optimize && !declined.contains(model::label_of(node)); }
};

}  // namespace plugsmith::plan

// Runs a whole model: plugin nodes in their libraries, and the stretches between them in ONNX Runtime, or in ONNX's
// reference evaluator where that refuses them.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "host/invocation.h"
#include "host/python.h"
#include "model/model.h"
#include "model/tuned.h"

namespace plugsmith::host {

/// Why the values of these inputs are the user's mistake, and what to do, if they are.
std::optional<std::string> objection_to(const model::Tuned& tuned, const std::vector<Value>& inputs);

/// The value of a Constant node, if it is a LargeWeight. Else null.
const onnx::TensorProto* large_constant(const onnx::NodeProto& node);

/// Inlines the model's functions that hold plugin nodes.
void inline_plugin_nodes(onnx::ModelProto& model, const Plugins& plugins);

class Runner {
 public:
  using Observer = std::function<void(const onnx::NodeProto& node, const std::vector<Value>& inputs)>;

  /// `observer` sees each plugin node just before it runs, and is then the one to judge its values.
  /// With `is_frugal`, large weights reach plugins as a LargeWeight.
  Runner(model::Model& model, const Plugins& plugins, Python& python, Observer observer = nullptr,
         bool is_frugal = false);

  Arrays run(Arrays inputs);

  /// What each node has said whose capacity was too small.
  const std::vector<std::string>& overflows() const { return overflows_; }

 private:
  /// One plugin node, one node whose body has plugin nodes, or a stretch of other nodes.
  struct Step {
    std::vector<const onnx::NodeProto*> nodes;
    bool is_stretch = false;
    std::vector<std::string> reads;
    std::vector<std::string> results;    ///< Of a stretch: what is needed after it
    std::vector<std::string> last_uses;  ///< What is not
  };

  struct Program {
    std::vector<Step> steps;
    std::unordered_map<std::string, const onnx::TensorProto*> initializers;
  };

  /// One execution of one graph.
  struct Frame {
    const Program& program;
    Frame* outer;
    std::unordered_map<std::string, Value> values;

    /// Null if the name has a value already.
    const onnx::TensorProto* unread_initializer(const std::string& name) const;
  };

  const Program& program_of(const onnx::GraphProto& graph);
  bool holds_plugin(const onnx::NodeProto& node) const;
  Value value_of(const std::string& name, Frame& frame) const;
  std::vector<Value> run_graph(const onnx::GraphProto& graph, Frame frame);
  void run_stretch(const Step& step, Frame& frame);
  void run_node(const onnx::NodeProto& node, Frame& frame);
  std::vector<Value> run_plugin(const onnx::NodeProto& node, const std::vector<Value>& inputs);

  const model::Model& model_;
  const Plugins& plugins_;
  Python& python_;
  Observer observer_;
  bool is_frugal_;
  std::map<const onnx::GraphProto*, Program> programs_;
  std::vector<std::string> overflows_;
};

}  // namespace plugsmith::host

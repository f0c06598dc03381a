// Executes a model's graph, If, Loop and Scan included. Custom nodes go to their owner, and the stretches between them
// to ONNX Runtime, or to ONNX's reference evaluator where that refuses them.
#pragma once

#include <map>
#include <unordered_map>

#include "model/model.h"
#include "runtime/clients/python.h"
#include "runtime/value.h"

namespace plugsmith::runtime {

/// Identifies a node across copies of its model.
std::string identity_of(const onnx::NodeProto& node);

/// The owner of the nodes that are not for ONNX Runtime.
class CustomNodes {
 public:
  virtual ~CustomNodes() = default;

  virtual bool claims(const onnx::NodeProto& node) const = 0;

  /// Takes the inputs that have names. Gives a value for each of the node's outputs, named or not.
  virtual std::vector<Value> run(const onnx::NodeProto& node, const std::vector<Value>& inputs) = 0;
};

struct WalkOptions {
  Engine engine = Engine::kFirstThatWorks;  ///< What runs the stretches
  WeightBudget budget = {};                 ///< Which weights reach custom nodes as mapped values
};

class Walker {
 public:
  /// The model's functions must hold no custom node.
  Walker(const model::Model& model, CustomNodes& custom, Python& python, WalkOptions options)
      : model_(model), custom_(custom), python_(python), options_(options) {}

  Arrays run(Arrays inputs);

 private:
  /// One custom node, one node whose body has custom nodes, or a stretch of other nodes.
  struct Step {
    std::vector<const onnx::NodeProto*> nodes;
    bool is_stretch = false;
    std::vector<std::string> reads;
    std::vector<std::string> results;    ///< What a stretch computes that is needed after it
    std::vector<std::string> last_uses;  ///< What it reads that is not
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
  bool holds_custom_node(const onnx::NodeProto& node) const;
  Value value_of(const std::string& name, Frame& frame) const;
  std::vector<Value> run_graph(const onnx::GraphProto& graph, Frame frame);
  void run_stretch(const Step& step, Frame& frame);
  void run_node(const onnx::NodeProto& node, Frame& frame);

  const model::Model& model_;
  CustomNodes& custom_;
  Python& python_;
  WalkOptions options_;
  std::map<const onnx::GraphProto*, Program> programs_;
};

}  // namespace plugsmith::runtime

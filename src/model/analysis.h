// Every node of a model, with what is known of the tensors around it.
#pragma once

#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/inference.h"
#include "model/model.h"
#include "model/node.h"
#include "model/type.h"

namespace plugsmith::model {

/// The tensors that one graph can see.
struct Scope {
  struct Tensor {
    Type type;
    bool is_constant = false;  ///< An initializer or a Constant's output: what TensorRT calls weights.
    bool is_static = false;    ///< It depends on no input's values, only on constants and shapes.
    const onnx::TensorProto* values = nullptr;
    bool is_model_input = false;
    const onnx::NodeProto* producer = nullptr;

    std::optional<Array> small_values() const;
  };

  const Scope* outer = nullptr;
  const onnx::GraphProto* graph = nullptr;
  std::unordered_map<std::string, Tensor> tensors;

  const Tensor& find(const std::string& name) const;
};

struct Site {
  const onnx::NodeProto* node;
  const Scope* scope;
  int opset;  ///< Of the standard domain

  bool in_subgraph() const { return scope->outer != nullptr; }

  /// Whether it is in the body of a Loop or a Scan, at any depth.
  bool in_loop() const;

  /// Nothing is known of an input or output that the node lacks.
  const Scope::Tensor& input(int index) const { return scope->find(has_input(*node, index) ? node->input(index) : ""); }
  const Scope::Tensor& output(int index) const {
    return scope->find(has_output(*node, index) ? node->output(index) : "");
  }
  std::vector<Type> input_types() const;

  /// The values of a small constant input.
  std::optional<Array> constant(int index) const { return input(index).small_values(); }
};

class Analysis {
 public:
  /// Takes a model from `without_weights`, and infers the types and shapes that it lacks.
  explicit Analysis(onnx::ModelProto model, const Inference& more = {});
  Analysis(const Analysis&) = delete;
  Analysis& operator=(const Analysis&) = delete;

  /// In the order of for_each_node. A call of a function is one site.
  const std::vector<Site>& sites() const { return sites_; }

  /// The positions in `sites` of each graph's own nodes.
  std::vector<std::vector<size_t>> sites_by_graph() const;
  const onnx::ModelProto& model() const { return model_; }

 private:
  void collect(const onnx::GraphProto& graph, const Scope* outer);

  onnx::ModelProto model_;
  std::deque<onnx::TypeProto> initializer_types_;
  std::deque<onnx::TensorProto> constants_;
  std::deque<Scope> scopes_;
  std::vector<Site> sites_;
};

}  // namespace plugsmith::model

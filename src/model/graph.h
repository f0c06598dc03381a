// A model's nodes with what is known of the tensors around them, and the means to edit them.
//
// A node has two addresses. Its site is its position in the order of for_each_node, which is topological, and holds
// until the next `commit`. Its NodeId holds for as long as the node exists.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <unordered_map>
#include <unordered_set>
#include <variant>

#include "model/inference.h"
#include "model/model.h"
#include "model/writer.h"

namespace plugsmith::model {

/// The nodes that a Graph starts with are numbered by their sites. Those that are added get higher numbers.
enum class NodeId : uint32_t {};

struct Site;

/// The main graph or one subgraph: its nodes, the tensors that it can see, and who makes and reads each.
class Scope {
 public:
  struct Tensor {
    Type type;
    bool is_constant = false;  ///< It is an initializer or a Constant's output: what TensorRT calls weights.
    bool is_static = false;    ///< It depends on no input's values, only on constants and shapes.
    const onnx::TensorProto* values = nullptr;
    bool is_model_input = false;
    const onnx::NodeProto* producer = nullptr;
    const PartialValues* deduced = nullptr;  ///< What inference knows of the values of a node's output
    bool varies = false;                     ///< Its values may differ between the iterations of a loop.

    /// The values of a small constant.
    std::optional<Array> small_values() const;

    /// Those, or the values that follow from constants and fixed extents.
    std::optional<Array> known_values() const;
  };

  const Scope* outer = nullptr;
  size_t owner = 0;  ///< The site of the node whose subgraph this is, if there is an outer scope
  const onnx::GraphProto* graph = nullptr;
  const Opsets* opsets = nullptr;
  std::vector<size_t> sites;  ///< Its own nodes, in order
  std::unordered_map<std::string, Tensor> tensors;

  /// A node of any scope.
  const Site& site(size_t index) const;

  /// A tensor of this scope or of one around it. Of any other, nothing is known.
  const Tensor& find(const std::string& name) const;

  // These look at its own nodes alone. A node also reads what its subgraphs capture.
  std::optional<size_t> producer(const std::string& name) const;
  const std::vector<size_t>& readers(const std::string& name) const;
  bool is_output(const std::string& name) const { return outputs_.contains(name); }

  /// Whether the node computes a shape that another node takes. No plugin's output can be one.
  bool makes_shape(size_t index) const { return shape_makers_.contains(index); }

 private:
  friend class Graph;

  void connect();

  const std::vector<Site>* all_sites_ = nullptr;
  std::unordered_map<std::string, size_t> producers_;
  std::unordered_map<std::string, std::vector<size_t>> readers_;
  std::unordered_set<std::string> outputs_;
  std::unordered_set<size_t> shape_makers_;
};

/// A node in its scope, as it was at the last `commit`, without large weights. A call of a function is one site.
struct Site {
  const onnx::NodeProto* node;
  const Scope* scope;
  int opset;  ///< The version of the standard domain
  NodeId id;
  std::string_view error = {};  ///< Why ONNX's inference refuses the node, if it does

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
  std::optional<Array> known(int index) const { return input(index).known_values(); }
};

inline const Site& Scope::site(size_t index) const { return (*all_sites_)[index]; }

class Graph {
 public:
  /// Both must outlive it. Edits go to `model`; looking changes nothing.
  Graph(Model& model, const Inference& inference);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Model& model() { return model_; }
  const Model& model() const { return model_; }

  // Looking. The first of these after a `commit` infers the types, and must come before any node is added.

  const std::vector<Site>& sites() const { return inferred().sites; }
  const std::deque<Scope>& scopes() const { return inferred().scopes; }

  /// The scopes of a node's subgraphs, in the order of subgraphs_of.
  std::vector<const Scope*> bodies(size_t site) const;

  /// The sites in a node's subgraphs follow its own, up to this one.
  size_t end_of(size_t site) const;

  /// A copy of the model without large weights, which declares all that inference found.
  const onnx::ModelProto& typed_model() const { return inferred().model; }

  // Identities

  size_t size() const { return locations_.size(); }
  NodeId id(size_t site) const { return ids_.at(locations_.at(site).node); }
  const onnx::NodeProto& node(size_t site) const { return *locations_.at(site).node; }  ///< It is whole, as edited.
  bool is_added(NodeId id) const { return origins_.contains(id); }

  /// The nodes that the graph started with, and that this one stands for. Such a node stands for itself.
  std::vector<NodeId> origins(NodeId id) const;

  /// Whether a `commit` has removed the node only because nothing read it any more.
  bool was_dropped(NodeId id) const { return dropped_.contains(id); }

  // Editing, in graph_edits.cpp. What is added stands for the node at `site`, and goes into its scope.

  onnx::NodeProto& edit(size_t site) { return *locations_.at(site).node; }
  onnx::GraphProto& edit_scope(size_t site) { return *locations_.at(site).scope; }

  onnx::NodeProto& add(size_t site, onnx::NodeProto node);

  /// Adds a node that stands for several.
  onnx::NodeProto& add(size_t site, onnx::NodeProto node, const std::vector<size_t>& originals);

  /// Adds a node that another Graph of the same model has added, under the same identity.
  onnx::NodeProto& add(onnx::GraphProto& scope, onnx::NodeProto node, NodeId id);

  // Each of these adds a node with one new output, and gives its name.
  std::string add(size_t site, const std::string& op_type, const std::vector<std::string>& inputs,
                  const std::vector<onnx::AttributeProto>& attributes = {});
  std::string add_constant(size_t site, const Array& values);
  std::string add_cast(size_t site, const std::string& input, Element to);

  /// For nodes that are to stand for the one at the site.
  Writer writer(size_t site);

  /// Adds what it has written. Weights become initializers, and what nothing reads in the end is dropped.
  void add(size_t site, Writer& writer);

  /// Adds nodes with fresh names for all that they define. `names` has what they read, and gains those. With a
  /// `neighbour`, they go into that site's scope.
  void add_renamed(size_t site, Nodes nodes, std::map<std::string, std::string>& names,
                   std::optional<size_t> neighbour = {});

  /// Gives one of the node's outputs a new name, so that other nodes can make the old one from it.
  std::string divert_output(size_t site, int output, const std::string& suffix);

  /// `name` comes from `tensor_names`.
  void add_initializer(onnx::GraphProto& scope, const std::string& name, onnx::TensorProto values);

  /// Its subgraphs go with it.
  void remove(size_t site);

  /// Has what produces the tensor go too, if nothing reads it in the end.
  void may_drop(const std::string& tensor) { suspects_.push_back(tensor); }

  /// The same for all that a node reads and makes, before that is changed.
  void may_drop_around(size_t site);

  /// Says what a tensor is, unless the scope does already.
  void declare(size_t site, const std::string& name, const onnx::TypeProto& type);

  /// The initializer or Constant value, of any size, that the node at the site sees by this name.
  std::optional<onnx::TensorProto> constant(size_t site, const std::string& name) const;

  /// Applies the removals, and sorts the nodes. Sites and scopes from before mean nothing afterwards.
  void commit();

  Names node_names;
  Names tensor_names;  ///< It never hands out a name that the model has had.

 private:
  struct Location {
    onnx::GraphProto* scope;
    onnx::NodeProto* node;
  };

  struct Inferred {
    onnx::ModelProto model;
    Deductions deductions;
    std::deque<onnx::TypeProto> initializer_types;
    std::deque<onnx::TensorProto> constants;
    std::deque<Scope> scopes;
    std::vector<Site> sites;
    std::unordered_map<size_t, std::vector<const Scope*>> bodies;  ///< By their owners
  };

  /// What editing needs to know of a scope.
  struct Index {
    const onnx::GraphProto* outer = nullptr;
    std::unordered_set<std::string> declared;
    std::unordered_map<std::string, std::variant<const onnx::TensorProto*, const onnx::NodeProto*>> constants;
  };

  using Ids = std::unordered_map<const onnx::NodeProto*, NodeId>;

  const Inferred& inferred() const;
  void collect(const onnx::GraphProto& graph, const Scope* outer, Inferred& inferred) const;
  void index(onnx::GraphProto& graph, const onnx::GraphProto* outer, const Ids& before, std::optional<NodeId> owner);
  std::unordered_set<std::string> drop_unread();

  Model& model_;
  const Inference& inference_;
  mutable std::unique_ptr<Inferred> inferred_;

  std::vector<Location> locations_;
  std::unordered_map<const onnx::GraphProto*, Index> indices_;
  Ids ids_;
  uint32_t next_id_ = 0;
  std::unordered_map<NodeId, std::vector<NodeId>> origins_;  ///< Those of the added nodes
  std::unordered_set<NodeId> dropped_;
  std::unordered_set<const onnx::NodeProto*> removed_;
  std::vector<std::string> suspects_;
};

}  // namespace plugsmith::model

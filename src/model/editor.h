// Changes a model's graphs. Nodes are addressed by their place in the order of for_each_node, as an Analysis has them.
#pragma once

#include <map>
#include <unordered_map>
#include <unordered_set>
#include <variant>

#include "model/array.h"
#include "model/node.h"

namespace plugsmith::model {

/// Hands out names that are not in use.
class Names {
 public:
  void add(const std::string& name) { ++uses_[name]; }
  bool used_once(const std::string& name) { return uses_[name] == 1; }
  std::string fresh(const std::string& stem);

 private:
  std::unordered_map<std::string, int> uses_;
  std::unordered_map<std::string, int> suffixes_;
};

onnx::NodeProto make_node(const std::string& op_type, const std::vector<std::string>& inputs,
                          const std::vector<std::string>& outputs,
                          const std::vector<onnx::AttributeProto>& attributes = {});
onnx::NodeProto make_constant(const std::string& output, const onnx::TensorProto& values);
onnx::NodeProto make_constant(const std::string& output, const Array& values);
onnx::NodeProto make_cast(const std::string& input, const std::string& output, Element to);

class Editor {
 public:
  explicit Editor(onnx::ModelProto& model);

  onnx::NodeProto& node(size_t site) const { return *locations_.at(site).second; }
  onnx::GraphProto& graph(size_t site) const { return *locations_.at(site).first; }

  /// Adds a node to the site's graph. `finish` puts it in its place.
  onnx::NodeProto& add(size_t site, onnx::NodeProto node);

  /// The same, for a node with one new output, whose name it gives.
  std::string add(size_t site, const std::string& op_type, const std::vector<std::string>& inputs,
                  const std::vector<onnx::AttributeProto>& attributes = {});
  std::string add_constant(size_t site, const Array& values);
  std::string add_cast(size_t site, const std::string& input, Element to);

  /// Gives the site's graph an initializer. `name` comes from `tensor_names`.
  void add_initializer(size_t site, const std::string& name, onnx::TensorProto values);

  /// Adds nodes with fresh names for all that they define. `names` has what they read, and gains those.
  void add_renamed(size_t site, Nodes nodes, std::map<std::string, std::string>& names);

  void remove(size_t site) { removed_.insert(&node(site)); }

  /// What produces the tensor goes too, if nothing reads it in the end.
  void may_drop(const std::string& tensor) { suspects_.push_back(tensor); }

  /// Says what a tensor is, unless the graph does already.
  void declare(size_t site, const std::string& name, const onnx::TypeProto& type);

  /// The initializer or Constant value that a node at the site sees by this name.
  std::optional<onnx::TensorProto> constant(size_t site, const std::string& name) const;

  /// Applies the removals, and sorts the nodes. Sites mean nothing afterwards.
  void finish();

  Names node_names;
  Names tensor_names;

 private:
  void index(onnx::GraphProto& graph, const onnx::GraphProto* outer);
  void drop_unread();

  onnx::ModelProto& model_;
  std::vector<std::pair<onnx::GraphProto*, onnx::NodeProto*>> locations_;
  std::map<onnx::GraphProto*, const onnx::GraphProto*, std::less<>> outer_graphs_;
  std::map<std::pair<const onnx::GraphProto*, std::string>,
           std::variant<const onnx::TensorProto*, const onnx::NodeProto*>>
      constants_;
  std::map<const onnx::GraphProto*, std::unordered_set<std::string>> declared_;
  std::unordered_set<const onnx::NodeProto*> removed_;
  std::vector<std::string> suspects_;
};

}  // namespace plugsmith::model

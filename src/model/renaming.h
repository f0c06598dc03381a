// Renames tensors by ONNX's rules of scope: a subgraph sees the names around it, unless it defines them again.
#pragma once

#include <functional>
#include <unordered_map>

#include "model/make.h"

namespace plugsmith::model {

/// The names of one graph or function.
class Renaming {
 public:
  using NewName = std::function<std::string(const std::string&)>;

  /// `new_name` is asked once for each tensor that is defined.
  explicit Renaming(NewName new_name, const Renaming* outer = nullptr)
      : new_name_(std::move(new_name)), outer_(outer) {}

  /// Chooses a name's replacement in advance. False if it has one already.
  bool bind(const std::string& name, const std::string& replacement) {
    return names_.try_emplace(name, replacement).second;
  }

  /// A name that nothing defines stays as it is.
  std::string resolve(const std::string& name) const;

  /// Nodes keep their labels: see label_of.
  void apply(Nodes& nodes);
  void apply(onnx::GraphProto& graph);

 private:
  void define(std::string& name);

  NewName new_name_;
  const Renaming* outer_;
  std::unordered_map<std::string, std::string> names_;
};

/// The graph's inputs, initializers and nodes' outputs, without those of its subgraphs.
std::vector<std::string> names_defined_by(const onnx::GraphProto& graph);

/// Those of the graph and of its subgraphs.
Names tensor_names_of(const onnx::GraphProto& graph);

/// Renames the subgraphs' tensors until no two graphs define one name. A name then means the same wherever it is read.
void make_names_unique(onnx::GraphProto& graph);

}  // namespace plugsmith::model

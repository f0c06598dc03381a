// Making nodes, and names for them.
#pragma once

#include <unordered_map>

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

using Attributes = std::vector<onnx::AttributeProto>;

onnx::AttributeProto attribute(const std::string& name, int64_t value);
onnx::AttributeProto attribute(const std::string& name, const std::vector<int64_t>& values);
onnx::AttributeProto attribute(const std::string& name, const std::string& text);
onnx::AttributeProto attribute(const std::string& name, onnx::GraphProto graph);
onnx::AttributeProto real_attribute(const std::string& name, double value);

/// Those of the node's attributes that have one of `names`, which are separated by spaces.
Attributes attributes_among(const onnx::NodeProto& node, std::string_view names);

/// It takes the place of one with the same name.
void set_attribute(onnx::NodeProto& node, onnx::AttributeProto value);
void erase_attribute(onnx::NodeProto& node, std::string_view name);

onnx::NodeProto make_node(const std::string& op_type, const std::vector<std::string>& inputs,
                          const std::vector<std::string>& outputs,
                          const std::vector<onnx::AttributeProto>& attributes = {});
onnx::NodeProto make_constant(const std::string& output, const onnx::TensorProto& values);
onnx::NodeProto make_constant(const std::string& output, const Array& values);
onnx::NodeProto make_cast(const std::string& input, const std::string& output, Element to);

/// The node by itself, with its tensors renamed so that equal nodes give equal functions.
onnx::FunctionProto as_function(onnx::NodeProto node, const Opsets& opsets);

}  // namespace plugsmith::model

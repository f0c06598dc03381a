// Reading nodes, and walking the graphs that hold them.
#pragma once

#include <onnx/onnx_pb.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/error.h"

namespace plugsmith::model {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using Opsets = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

/// The domain of every node that plugsmith writes.
constexpr const char* kPluginDomain = "plugsmith";

/// The first carried value, among the inputs of a Loop and of its body.
constexpr int kFirstCarried = 2;

/// `words` are separated by spaces.
bool is_one_of(std::string_view word, std::string_view words);
inline bool is_one_of(const onnx::NodeProto& node, std::string_view op_types) {
  return is_one_of(node.op_type(), op_types);
}

inline bool is_standard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }
inline bool is_standard(const onnx::NodeProto& node, std::string_view op_types) {
  return is_one_of(node, op_types) && is_standard(node.domain());
}

/// The operators that keep all elements of their first input, in the same order.
constexpr std::string_view kReshaping = "Flatten Identity Reshape Squeeze Unsqueeze";
inline bool is_reshaping(const onnx::NodeProto& node) { return is_standard(node, kReshaping); }

/// The imported version of a domain, or 0.
int opset_of(const Opsets& opsets, const std::string& domain);
void import_opset(Opsets& opsets, const std::string& domain, int version);

/// What users know the node by: its name, else its first output's. Inlining does not change it.
std::string label_of(const onnx::NodeProto& node);

/// Where a message is about: node "warp_3" (GridSample).
std::string place_of(const onnx::NodeProto& node);

template <class... Arguments>
Error error_at(const onnx::NodeProto& node, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  return Error("{}: {}", place_of(node), fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// The value of a node's or a model's metadata entry, or nothing.
template <typename Owner>
const std::string* find_metadata(const Owner& owner, std::string_view key) {
  for (const onnx::StringStringEntryProto& entry : owner.metadata_props()) {
    if (entry.key() == key) {
      return &entry.value();
    }
  }
  return nullptr;
}

template <typename Owner>
void add_metadata(Owner& owner, std::string_view key, const std::string& value) {
  onnx::StringStringEntryProto& entry = *owner.add_metadata_props();
  entry.set_key(std::string(key));
  entry.set_value(value);
}

/// The metadata that an inlined node keeps: the function that it came from, and its label there.
constexpr std::string_view kFunctionKey = "plugsmith.function";
constexpr std::string_view kLabelKey = "plugsmith.node";

// An attribute of another type than the one asked for is an Error.
const onnx::AttributeProto* find_attribute(const onnx::NodeProto& node, std::string_view name);
int64_t int_attribute(const onnx::NodeProto& node, std::string_view name, int64_t fallback);
float float_attribute(const onnx::NodeProto& node, std::string_view name, float fallback);
std::string string_attribute(const onnx::NodeProto& node, std::string_view name, std::string_view fallback);
std::vector<int64_t> ints_attribute(const onnx::NodeProto& node, std::string_view name);

inline bool has_input(const onnx::NodeProto& node, int index) {
  return index < node.input_size() && !node.input(index).empty();
}
inline bool has_output(const onnx::NodeProto& node, int index) {
  return index < node.output_size() && !node.output(index).empty();
}

/// The graphs in a node's attributes.
std::vector<const onnx::GraphProto*> subgraphs_of(const onnx::NodeProto& node);
std::vector<onnx::GraphProto*> subgraphs_of(onnx::NodeProto& node);

/// Everything that a node reads from the graph around it: its inputs, and what its subgraphs capture.
std::vector<std::string> reads_of(const onnx::NodeProto& node);

/// Visits each node, and then the nodes of its subgraphs. `nodes` may be const or not.
template <class NodeList, class Visit>
void for_each_node(NodeList& nodes, Visit&& visit) {
  for (auto& node : nodes) {
    visit(node);
    for (auto* graph : subgraphs_of(node)) {
      if constexpr (std::is_const_v<NodeList>) {
        for_each_node(graph->node(), visit);
      } else {
        for_each_node(*graph->mutable_node(), visit);
      }
    }
  }
}

/// Whether `holds` for one of the nodes, or of those in their subgraphs.
template <class Test>
bool any_node(const Nodes& nodes, const Test& holds) {
  bool found = false;
  for_each_node(nodes, [&](const onnx::NodeProto& node) { found = found || holds(node); });
  return found;
}

}  // namespace plugsmith::model

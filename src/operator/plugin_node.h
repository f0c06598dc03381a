// How a node and a plugin's fields correspond, by the rules of TensorRT's ONNX parser.
#pragma once

#include <onnx/onnx_pb.h>

#include <string>
#include <vector>

#include "plugsmith/attribute.h"
#include "plugsmith/tensorrt/fields.h"

namespace plugsmith::op {

/// The attribute that lists the inputs which TensorRT passes as shapes.
constexpr const char* kShapeInputsAttribute = "tensorrt_plugin_shape_input_indices";

/// What TensorRT looks a plugin up by.
struct PluginKey {
  std::string name;
  std::string version;
  std::string name_space;

  bool operator==(const PluginKey&) const = default;
};

/// The keys under which TensorRT seeks a node's plugin, in order: from 10.10 it also tries the domain as namespace.
std::vector<PluginKey> plugin_keys(const onnx::NodeProto& node);

/// Whether the attribute only tells TensorRT which plugin to seek.
bool is_key_attribute(std::string_view name);

/// The node's attributes as the parser would pass them: integers cut to 32 bits, strings with their final NUL.
tensorrt::FieldList fields_of(const onnx::NodeProto& node);

/// Writes attributes so that the parser passes them on whole. Integers too wide for it become decimal text.
void write_attributes(const std::vector<Attribute>& attributes, onnx::NodeProto& node);

/// Reads attributes as the plugin would.
void read_attributes(const onnx::NodeProto& node, const std::vector<Attribute>& attributes);

}  // namespace plugsmith::op

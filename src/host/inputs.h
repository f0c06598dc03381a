// Values for a model's inputs: from the user's files, or made up for given shapes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "host/python.h"

namespace plugsmith::host {

/// Each of `specs` is NAME=FILE.npy, or FILE.npz. Names, types and shapes must be those that the graph declares.
Arrays load_inputs(const onnx::GraphProto& graph, const std::vector<std::string>& specs, Python& python);

using InputShapes = std::map<std::string, model::Extents>;

/// Reads trtexec's "image:1x3x64x64,grid:1x64x64x2". `flag` is for messages.
InputShapes parse_shapes(const onnx::GraphProto& graph, const std::string& text, const std::string& flag);

/// Seeded values from -1 to 1, and `integer` for integers. An extent that `shapes` does not settle is 1.
Arrays invent_inputs(const onnx::GraphProto& graph, const InputShapes& shapes, int integer);

/// `batch` for a first extent that is dynamic, and `other` for any other.
InputShapes plausible_shapes(const onnx::GraphProto& graph, int64_t batch = 1, int64_t other = 32);

/// The shapes of those `inputs` that the graph leaves dynamic, as `parse_shapes` reads them.
std::string dynamic_shapes_text(const onnx::GraphProto& graph, const Arrays& inputs);

std::vector<std::string> dynamic_inputs(const onnx::GraphProto& graph);
inline bool has_dynamic_inputs(const onnx::GraphProto& graph) { return !dynamic_inputs(graph).empty(); }

}  // namespace plugsmith::host

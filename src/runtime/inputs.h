// Values for a model's inputs: from the user's files, or made up for given shapes.
#pragma once

#include <set>

#include "runtime/clients/python.h"

namespace plugsmith::runtime {

/// Each of `specs` is NAME=FILE.npy, or FILE.npz. Names, types and shapes must be those that the graph declares.
Arrays load_inputs(const onnx::GraphProto& graph, const std::vector<std::string>& specs, Python& python);

/// As in trtexec's flags: an input's extents, or its values if it is a shape tensor.
using InputShapes = std::map<std::string, model::Extents>;

/// The inputs whose values TensorRT needs in order to size other tensors.
std::set<std::string> shape_tensors(const onnx::GraphProto& graph);

/// Reads trtexec's "image:1x3x64x64,grid:1x64x64x2". `flag` is for messages.
InputShapes parse_shapes(const onnx::GraphProto& graph, const std::string& text, const std::string& flag);

/// Uniform distributions, with both ends included.
struct ValueRanges {
  std::pair<int, int> integers;
  std::pair<double, double> reals = {-1, 1};
  bool adds_position = false;  ///< Each integer is raised by its position along the tensor's longest axis.
};

/// Seeded values. An extent that `shapes` does not settle is 1.
Arrays invent_inputs(const onnx::GraphProto& graph, const InputShapes& shapes, const ValueRanges& ranges);

/// The same with reals from -1 to 1, and one value for all integers.
inline Arrays invent_inputs(const onnx::GraphProto& graph, const InputShapes& shapes, int integer) {
  return invent_inputs(graph, shapes, ValueRanges{{integer, integer}});
}

/// `batch` for a first extent that is dynamic, and `other` for any other.
InputShapes plausible_shapes(const onnx::GraphProto& graph, int64_t batch = 1, int64_t other = 32);

/// What a profile must say to take `inputs`: the extents of those that are dynamic, and the values of those that could
/// be shape tensors.
InputShapes shapes_of(const onnx::GraphProto& graph, const Arrays& inputs);

/// As `parse_shapes` reads them.
std::string text_of(const InputShapes& shapes);

std::vector<std::string> dynamic_inputs(const onnx::GraphProto& graph);
inline bool has_dynamic_inputs(const onnx::GraphProto& graph) { return !dynamic_inputs(graph).empty(); }

}  // namespace plugsmith::runtime

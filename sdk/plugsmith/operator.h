// The operator concept: one struct says what a plugin computes, and tensorrt/plugin.h derives the rest.
//
//   struct Scale : Operator {
//     static constexpr const char* kName = "Scale";
//     float factor = 1;
//
//     std::vector<Attribute> attributes() { return {{"factor", &factor}}; }
//     std::vector<Signature> signatures() const { return {{{DataType::kFloat32}, {DataType::kFloat32}}}; }
//     Status shapes(Shapes& shapes) const { shapes.outputs[0] = shapes.inputs[0]; return {}; }
//     Status enqueue(const Call& call) const;
//   };
//
// kName, signatures, shapes and enqueue are required; Operator has defaults for the others. The struct is copied to
// clone the plugin, and its attributes are all that an engine stores. Only `enqueue` may call CUDA. It must not
// allocate, synchronise or leave `call.stream`, so that it can be captured in a CUDA graph.
#pragma once

#include <functional>
#include <vector>

#include "plugsmith/attribute.h"
#include "plugsmith/dim.h"
#include "plugsmith/status.h"
#include "plugsmith/stream.h"
#include "plugsmith/tensor.h"
#include "plugsmith/workspace.h"

namespace plugsmith {

/// One accepted combination of types. Shape inputs are not listed; size tensors are, as int32 outputs.
struct Signature {
  std::vector<DataType> inputs;
  std::vector<DataType> outputs;
  std::vector<Format> formats = {};  ///< The formats of the inputs and then the outputs. Any that it lacks is linear.

  /// Positions count through the inputs, the outputs, and a scratch output.
  DataType type_at(size_t position) const {
    if (position < inputs.size()) {
      return inputs[position];
    }
    return position - inputs.size() < outputs.size() ? outputs[position - inputs.size()] : DataType::kInt32;
  }
  Format format_at(size_t position) const { return position < formats.size() ? formats[position] : Format::kLinear; }
};

/// The floating-point types, or float32 alone.
inline std::vector<DataType> float_types(bool only_float32 = false) {
  std::vector<DataType> types = {DataType::kFloat32, DataType::kFloat16, DataType::kBFloat16};
  types.resize(only_float32 ? 1 : types.size());
  return types;
}

/// The argument of a shape rule, which fills in `outputs`. They start as scalars, the shape of a size tensor.
struct Shapes {
  std::vector<Shape> inputs;
  std::vector<Shape> values;  ///< The contents of each shape input.
  std::vector<Shape> outputs;

  /// The inputs' types, for `workspace`. Before TensorRT has chosen, each is the widest that a signature allows.
  std::vector<DataType> types;

  /// The formats of the inputs and then of the outputs, when TensorRT asks for the workspace's size. Else it is empty.
  std::vector<Format> formats;

  /// An extent that `enqueue` finds and writes to the size tensor `output`. The result takes no arithmetic.
  /// `enqueue` sees the extent as `most`, and packs its data by the one that it found.
  std::function<Dim(int output, const Dim& typical, const Dim& most)> data_dependent =
      [](int /*output*/, const Dim& /*typical*/, const Dim& most) { return most; };
};

/// The argument of `enqueue`.
struct Call {
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  Stream stream = nullptr;
  int tactic = 0;  ///< The chosen tactic, from 1 to tactics(), or 0 for none
  WorkspacePlan plan;
  void* workspace = nullptr;
  const Shapes* shapes = nullptr;  ///< The shapes of `inputs` and `outputs`, as `workspace` saw them

  /// Lasts from call to call, for an operator that tells its instances apart. It is 0 until the operator sets it.
  mutable uint32_t instance = 0;

  bool has_formats_of(const Signature& signature) const {
    for (size_t position = 0; position < inputs.size() + outputs.size(); ++position) {
      const bool is_input = position < inputs.size();
      if ((is_input ? inputs[position].format : outputs[position - inputs.size()].format) !=
          signature.format_at(position)) {
        return false;
      }
    }
    return true;
  }

  template <class T>
  T* buffer(int index) const {
    return static_cast<T*>(plan.locate(workspace, index));
  }
};

struct Operator {
  /// Changes only when old engines' fields would be misread.
  static constexpr const char* kVersion = "1";

  /// Whether the emulator cannot run its kernels.
  static constexpr bool kNeedsGpu = false;

  std::vector<Attribute> attributes() { return {}; }

  /// Judges the attributes, once they are read.
  Status validate() const { return {}; }

  /// Further signatures, for the nodes that ask for them: see tensorrt/combinations.h.
  std::vector<Signature> optional_signatures() const { return {}; }

  /// How many of the node's inputs are shape inputs, whose values reach `shapes` and nothing else.
  int shape_inputs() const { return 0; }

  /// Declares scratch buffers from `shapes.inputs` and `shapes.outputs`.
  void workspace(const Shapes& /*shapes*/, WorkspacePlan& /*plan*/) const {}

  /// How many alternatives TensorRT should time. Each must be right at every shape, and safe on arbitrary data.
  int tactics() const { return 0; }
};

}  // namespace plugsmith

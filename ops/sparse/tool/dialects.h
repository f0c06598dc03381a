// The attributes of the two vendors' sparse nodes, in the plugins' terms. A malformed node is an Error.
#pragma once

#include "model/node.h"
#include "sparse/op.h"

namespace plugsmith::sparse {

enum class Role {
  kOther,
  kConvolution,  ///< Lidar_AI_Solution's, which finds its own sites
  kMaxPool,      ///< The same for pooling. The exporter writes it; neither vendor has one.
  kScatterDense,
  kPairs,  ///< Autoware's map
  kGemm,   ///< Autoware's convolution, which takes a map
};

Role role_of(const onnx::NodeProto& node);

/// How a layer's sites follow from its input's.
struct Geometry {
  enum Kind { kSubmanifold, kResampling, kInverse };

  Kind kind = kSubmanifold;
  MapOperator map;  ///< Of an inverse layer, only the kernel's size is known.
  int32_t capacity = 0;
};

/// For kConvolution and kMaxPool. These do not say their batch size, and `grid` stands in where they lack theirs.
Geometry geometry_of_layer(const onnx::NodeProto& node, int32_t batch, const List& grid);

Geometry geometry_of_pairs(const onnx::NodeProto& node);

/// With the node's activation. For kConvolution and kGemm.
Conv convolution_of(const onnx::NodeProto& node);

/// For kScatterDense, of sites on `grid`.
Densify densify_of(const onnx::NodeProto& node, const List& grid);

/// Refuses an attribute that is unknown, or that asks for a result which the plugins do not give. It also takes
/// Lidar_AI_Solution's Add, Reshape and Transpose.
void check_attributes(const onnx::NodeProto& node);

}  // namespace plugsmith::sparse

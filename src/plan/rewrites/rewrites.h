// Replaces nodes by others that TensorRT has, where that is exact. docs/rewrites.md lists how.
#pragma once

#include "plan/registry.h"

namespace plugsmith::plan {

/// Makes one round of rewrites, and says whether there were any. Then they are committed, so `diagnoses` are out of
/// date, and the planning has those that they cured.
bool rewrite(Planning& planning, const Diagnoses& diagnoses);

/// Has float32 compute the nodes of a 16-bit model that ONNX Runtime gets right only because it does so too.
void widen_hazards(Planning& planning);

/// Has float32 compute these nodes: between casts, or in TensorRT 8 by target::kFloat32Key. It commits its edits.
void keep_in_float32(Planning& planning, const std::vector<size_t>& sites);

/// The same for the nodes that are blamed with that cure. Says whether there were any.
bool keep_blamed_in_float32(Planning& planning);

/// TensorRT 8 ignores a node's type once the network has float16 at all. This marks those that need their float32,
/// unless `diagnoses` give them a plugin, and says whether there were any.
bool constrain_precision(Planning& planning, const Diagnoses& diagnoses);

/// The oldest opset in which the rewrites that the model is likely to need can be written.
int opset_for_rewrites(const onnx::ModelProto& model, const Options& options);

/// Casts the inputs of nodes whose types are mixed, as careless conversions to float16 leave them.
Pass mending_pass();

/// Puts their definitions in the place of the vendors' nodes that nothing else can compute.
void expand_for_reference(model::Model& model, const op::Operators& operators);

/// The shape rule of ONNX Runtime's operators on weights that are quantized in blocks.
std::vector<onnx::TypeProto> infer_block_quantized(const onnx::NodeProto& node, const std::vector<model::Type>& inputs);

struct QuantizedLayers {
  int kept = 0;  ///< The convolutions and products whose operands are both dequantized
  int lost = 0;  ///< Those that had such operands, and now compute on reals
};

QuantizedLayers count_quantized_layers(const Planning& planning);

/// Whether the rewrite of an unpooling has made it, to go from one plugin to another.
bool holds_places_of_maxima(const model::Scope::Tensor& tensor);

}  // namespace plugsmith::plan

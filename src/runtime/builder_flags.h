// What TensorRT's builder must be told about a model's types.
#pragma once

#include "model/graph.h"
#include "target/release.h"

namespace plugsmith::runtime {

/// How float32 tensors are computed.
enum class Precision {
  kFloat32,
  kTf32,  ///< Products round their operands to 10 bits, as TensorRT's do by default.
  kFloat16,
  kBfloat16,
};

struct BuilderFlags {
  bool strongly_typed = false;
  bool fp16 = false;
  bool bf16 = false;
  bool int8 = false;
  bool tf32 = true;
  bool faster_dynamic_shapes = true;             ///< A preview feature of TensorRT 8.6's
  std::vector<std::string> float32_layers = {};  ///< Those of the nodes with target::kFloat32Key

  /// `lowered` is float16 or bfloat16 if the user lets float32 layers run in that, and else kTf32.
  static BuilderFlags choose(model::Model& model, const model::Inference& inference, const target::Target& target,
                             Precision lowered);

  /// The least precision that the engine may compute float32 tensors in.
  Precision precision() const;

  /// Such as " --stronglyTyped".
  std::string trtexec_flags() const;
};

}  // namespace plugsmith::runtime

#include "runtime/builder_flags.h"

#include "base/text.h"
#include "model/functions.h"
#include "model/weights.h"
#include "target/verdict.h"

namespace plugsmith::runtime {

BuilderFlags BuilderFlags::choose(model::Model& model, const model::Inference& inference, const target::Target& target,
                                  Precision lowered) {
  const bool has_strong_typing = !target.lacks({10, 0});
  const bool has_weak_typing = target.lacks({11, 0});
  const bool tf32 = model::find_metadata(model.proto, target::kNoTf32Key) == nullptr;
  if (has_strong_typing && (lowered == Precision::kTf32 || !has_weak_typing)) {
    return {.strongly_typed = true, .tf32 = tf32};
  }
  // A weakly typed network only has these types if it is asked for them.
  BuilderFlags flags{.fp16 = lowered == Precision::kFloat16, .bf16 = lowered == Precision::kBfloat16, .tf32 = tf32};
  flags.faster_dynamic_shapes = !target.previews_faster_dynamic_shapes() ||
                                model::find_metadata(model.proto, target::kNoFasterDynamicShapesKey) == nullptr;
  model::Model flat{model::without_weights(model), model.path};
  model::inline_all_functions(flat.proto);
  const model::Graph graph(flat, inference);
  for (const model::Site& site : graph.sites()) {
    const onnx::NodeProto& node = *site.node;
    flags.int8 |= model::is_standard(node, "QuantizeLinear") || model::is_standard(node, "DequantizeLinear");
    if (target::is_held_to_float32(node)) {
      flags.float32_layers.push_back(node.name().empty() ? "node_of_" + node.output(0) : node.name());
    }
    for (const auto* names : {&node.input(), &node.output()}) {
      for (const std::string& name : *names) {
        flags.fp16 |= site.scope->find(name).type.element() == onnx::TensorProto::FLOAT16;
        flags.bf16 |= site.scope->find(name).type.element() == onnx::TensorProto::BFLOAT16;
      }
    }
  }
  return flags;
}

Precision BuilderFlags::precision() const {
  if (bf16) {
    return Precision::kBfloat16;
  }
  return fp16 ? Precision::kFloat16 : Precision::kTf32;
}

std::string BuilderFlags::trtexec_flags() const {
  std::string flags = fmt::format("{}{}{}{}{}", strongly_typed ? " --stronglyTyped" : "", fp16 ? " --fp16" : "",
                                  bf16 ? " --bf16" : "", int8 ? " --int8" : "", tf32 ? "" : " --noTF32");
  flags += faster_dynamic_shapes ? "" : " --preview=-fasterDynamicShapes0805";
  std::vector<std::string> layers;
  for (const std::string& name : float32_layers) {
    layers.push_back((name.find(':') == std::string::npos ? name : "'" + name + "'") + ":fp32");
  }
  if (!layers.empty()) {
    flags += fmt::format(" --precisionConstraints=obey --layerPrecisions={0} --layerOutputTypes={0}",
                         shell_word(escape(fmt::format("{}", fmt::join(layers, ",")))));
  }
  return flags;
}

}  // namespace plugsmith::runtime

#include "host/builder_flags.h"

#include "model/analysis.h"
#include "model/functions.h"
#include "model/weights.h"

namespace plugsmith::host {
namespace {

using Proto = onnx::TensorProto;

/// The types that a weakly typed network only has if it is asked for them.
struct TypesInUse {
  bool float16 = false;
  bool bfloat16 = false;
  bool quantized = false;
};

TypesInUse types_in(model::Model& model) {
  onnx::ModelProto flat = model::without_weights(model);
  model::inline_all_functions(flat);
  const model::Analysis analysis(std::move(flat));
  TypesInUse types;
  for (const model::Site& site : analysis.sites()) {
    const onnx::NodeProto& node = *site.node;
    types.quantized |= model::is_standard(node, "QuantizeLinear") || model::is_standard(node, "DequantizeLinear");
    for (const auto* names : {&node.input(), &node.output()}) {
      for (const std::string& name : *names) {
        const model::Element element = site.scope->find(name).type.element();
        types.float16 |= element == Proto::FLOAT16;
        types.bfloat16 |= element == Proto::BFLOAT16;
      }
    }
  }
  return types;
}

}  // namespace

BuilderFlags BuilderFlags::choose(model::Model& model, const target::Target& target, Precision lowered) {
  const bool has_weak_typing = target.lacks({11, 0});
  if (!target.is_legacy() && (lowered == Precision::kTf32 || !has_weak_typing)) {
    return {.strongly_typed = true};
  }
  const TypesInUse types = types_in(model);
  return {.fp16 = types.float16 || lowered == Precision::kFloat16,
          .bf16 = types.bfloat16 || lowered == Precision::kBfloat16,
          .int8 = types.quantized};
}

Precision BuilderFlags::precision() const {
  if (bf16) {
    return Precision::kBfloat16;
  }
  return fp16 ? Precision::kFloat16 : Precision::kTf32;
}

std::string BuilderFlags::trtexec_flags() const {
  return fmt::format("{}{}{}{}", strongly_typed ? " --stronglyTyped" : "", fp16 ? " --fp16" : "", bf16 ? " --bf16" : "",
                     int8 ? " --int8" : "");
}

}  // namespace plugsmith::host

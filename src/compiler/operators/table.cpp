#include "compiler/operators/operators.h"

namespace plugsmith::compiler {

const Lowering* find_lowering(const onnx::NodeProto& node) {
  static const auto index = [] {
    std::map<std::string, Lowering, std::less<>> all;
    for (const auto family :
         {elementwise_lowerings, generator_lowerings, layout_lowerings, indexing_lowerings, reduction_lowerings,
          normalization_lowerings, pooling_lowerings, product_lowerings, quantization_lowerings, resize_lowerings,
          sampling_lowerings, sorting_lowerings, signal_lowerings, recurrent_lowerings, transformer_lowerings,
          classical_lowerings, linear_algebra_lowerings, aggregation_lowerings}) {
      for (auto& [name, lowering] : family()) {
        all.emplace(name, std::move(lowering));
      }
    }
    return all;
  }();
  const auto found =
      index.find(model::is_standard(node.domain()) ? node.op_type() : node.domain() + "::" + node.op_type());
  return found != index.end() ? &found->second : nullptr;
}

}  // namespace plugsmith::compiler

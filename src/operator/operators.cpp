#include "operator/operators.h"

#include <onnx/defs/attr_proto_util.h>

#include <set>

#include "operator/tuned_support.h"

namespace plugsmith::op {
namespace {

using Proto = onnx::TensorProto;

bool is_cumulative_extreme(const onnx::NodeProto& node) {
  return node.op_type() == "cummax" || node.op_type() == "cummin";
}

/// For vendors' nodes that no lowering took, so that inference reaches the nodes after them. As in TensorRT, the domain
/// is ignored.
std::vector<onnx::TypeProto> infer_vendor_node(const onnx::NodeProto& node, const model::Type& first) {
  // clang-format off
  static const std::set<std::string> keep_shape = {
      "BiasGelu", "ComplexMul", "ComplexMulConj", "FastGelu", "Gelu", "GroupNormalizationPlugin",
      "InstanceNormalization_TRT", "Inverse", "InverseTRT", "InverseTRT2", "MMCVCornerPool", "QuickGelu", "RotateTRT",
      "RotateTRT2", "SimplifiedLayerNormalization", "SkipLayerNormalization", "SkipSimplifiedLayerNormalization", "Trilu"};
  // clang-format on
  if (keep_shape.contains(node.op_type())) {
    return {first.proto()};
  }
  if (is_cumulative_extreme(node)) {
    onnx::TypeProto indices = first.proto();
    indices.mutable_tensor_type()->set_elem_type(Proto::INT32);
    return {first.proto(), indices};
  }
  if (node.op_type() == "EfficientNMS_TRT") {
    const int64_t boxes = model::int_attribute(node, "max_output_boxes", -1);
    const auto batched = [&](model::Element element, const Extents& extents) {
      return with_extent_of(model::tensor_type(element, extents), 0, first, 0);
    };
    return {batched(Proto::INT32, {-1, 1}), batched(first.element(), {-1, boxes, 4}),
            batched(first.element(), {-1, boxes}), batched(Proto::INT32, {-1, boxes})};
  }
  return {};
}

}  // namespace

std::unique_ptr<Tuned> Operators::match(const onnx::NodeProto& node) const {
  for (const Spelling& spelling : spellings_) {
    if (std::unique_ptr<Tuned> tuned = spelling(node)) {
      return tuned;
    }
  }
  return nullptr;
}

std::vector<onnx::TypeProto> Operators::infer(const onnx::NodeProto& node, const std::vector<Type>& inputs) const {
  try {
    if (const auto tuned = match(node)) {
      return tuned->infer(inputs);
    }
    for (const ShapeRule& rule : shape_rules_) {
      if (std::vector<onnx::TypeProto> outputs = rule(node, inputs); !outputs.empty()) {
        return outputs;
      }
    }
    return infer_vendor_node(node, inputs.empty() ? Type() : inputs[0]);
  } catch (const Error&) {
    return {};  // The plan reports a malformed node, with all the others.
  }
}

void Operators::annotate(onnx::GraphProto& graph) const {
  std::set<std::string_view> declared_as_int32;
  for (const auto* values : {&graph.output(), &graph.value_info()}) {
    for (const onnx::ValueInfoProto& value : *values) {
      if (Type(&value.type()).element() == Proto::INT32) {
        declared_as_int32.insert(value.name());
      }
    }
  }
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (is_cumulative_extreme(node) && model::has_output(node, 1) && declared_as_int32.contains(node.output(1)) &&
        match(node) == nullptr) {
      *node.add_attribute() = onnx::MakeAttribute(kIndexTypeAttribute, int64_t{Proto::INT32});
    }
    for (onnx::GraphProto* body : model::subgraphs_of(node)) {
      annotate(*body);
    }
  }
}

}  // namespace plugsmith::op

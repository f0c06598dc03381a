// The ONNX nodes that this folder's plugins answer to.
#include "deform_attention/tool/node.h"
#include "operator/plugin_node.h"
#include "operator/tuned_support.h"
#include "plan/registry.h"

namespace plugsmith::deform_attention {
namespace {

std::unique_ptr<op::Tuned> match(const onnx::NodeProto& node) {
  const std::string& name = node.op_type();
  DeformAttention op;
  if (op::is_plugin_node(node, DeformAttention::kName)) {
    op::read_attributes(node, op.attributes());
  } else if (name == "MMCVMultiScaleDeformableAttention" || name == "MSDeformAttentionPlugin" ||
             name == "MultiScaleDeformableAttentionPlugin") {
    op::check_attribute_names(node, {"im2col_step"});  // It only says how many images the vendor takes at once.
    op.merge_heads = true;
  } else if (name == "MultiscaleDeformableAttnPlugin_TRT") {
    op::check_attribute_names(node, {});
  } else if (name == "MultiScaleDeformableAttnTRT" || name == "MultiScaleDeformableAttnTRT2") {
    op::check_attribute_names(node, {});
    op.locations = Locations::kOffsets;
    op.softmax = true;
    op.has_starts = false;
  } else {
    return nullptr;
  }
  op::check_arity(node, op.weights_input() + 1, 1);
  auto tuned = std::make_unique<AttentionNode>();
  tuned->op = op;
  return tuned;
}

}  // namespace

void register_with(plan::Registry& registry) {
  registry.operators.add_spelling(match);
  registry.patterns.push_back(exported_pattern());
}

}  // namespace plugsmith::deform_attention

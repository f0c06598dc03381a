#include "deform_attention/tool/spellings.h"

#include "deform_attention/tool/node.h"
#include "model/plugin_node.h"
#include "model/tuned_support.h"

namespace plugsmith::deform_attention {

std::unique_ptr<model::Tuned> match(const onnx::NodeProto& node) {
  const std::string& name = node.op_type();
  DeformAttention op;
  if (model::is_plugin_node(node, DeformAttention::kName)) {
    model::read_attributes(node, op.attributes());
  } else if (name == "MMCVMultiScaleDeformableAttention" || name == "MSDeformAttentionPlugin") {
    model::check_attribute_names(node, {"im2col_step"});  // It only says how many images the vendor takes at once.
    op.merge_heads = true;
  } else if (name == "MultiscaleDeformableAttnPlugin_TRT") {
    model::check_attribute_names(node, {});
  } else if (name == "MultiScaleDeformableAttnTRT" || name == "MultiScaleDeformableAttnTRT2") {
    model::check_attribute_names(node, {});
    op.locations = Locations::kOffsets;
    op.softmax = true;
    op.has_starts = false;
  } else {
    return nullptr;
  }
  model::check_arity(node, op.weights_input() + 1, 1);
  auto tuned = std::make_unique<AttentionNode>();
  tuned->op = op;
  return tuned;
}

}  // namespace plugsmith::deform_attention

// The ONNX nodes that this folder's plugins answer to.
#include "nms/tool/nodes.h"
#include "operator/plugin_node.h"
#include "operator/tuned_support.h"
#include "plan/registry.h"

namespace plugsmith::nms {
namespace {

using model::float_attribute;
using onnx::NodeProto;
using op::flag_attribute;
using op::int32_attribute;

/// The vendors write 0 or less for no limit.
int32_t read_limit(const NodeProto& node, const std::string& name) {
  const int64_t limit = model::int_attribute(node, name, 0);
  return limit > 0 && limit < INT32_MAX ? static_cast<int32_t>(limit) : INT32_MAX;
}

void read_thresholds(const NodeProto& node, Options& options) {
  options.iou_threshold = float_attribute(node, "iou_threshold", 0);
  options.score_threshold = float_attribute(node, "score_threshold", 0);
  options.has_score_threshold = true;
}

void read_onnx(const NodeProto& node, Nms& op) {
  op::check_arity(node, 2, 1, 3);
  op.options.boxes = flag_attribute(node, "center_point_box", false) ? Boxes::kCentres : Boxes::kCorners;
  op.options.most_per_class = model::has_input(node, 2) ? INT32_MAX : 0;
  for (int scalar = 0; scalar < 3; ++scalar) {
    op.scalar_inputs |= model::has_input(node, 2 + scalar) ? 1 << scalar : 0;
  }
}

void read_mmcv(const NodeProto& node, Nms& op) {
  op::check_attribute_names(node, {"iou_threshold", "offset"});
  op::check_arity(node, 2, 1);
  op.listing = Listing::kIndices;
  op.options.boxes = Boxes::kOrderedCorners;
  op.options.iou_threshold = float_attribute(node, "iou_threshold", 0);
  op.options.offset = int32_attribute(node, "offset", 0);
}

/// What mmcv's preprocess_onnx makes of ONNX's node. A score may equal its threshold, which counts only if positive.
void read_preprocessed(const NodeProto& node, Nms& op) {
  op::check_attribute_names(
      node, {"center_point_box", "max_output_boxes_per_class", "iou_threshold", "score_threshold", "offset"});
  op::check_arity(node, 2, 1);
  op.listing = Listing::kPadded;
  Options& options = op.options;
  read_thresholds(node, options);
  options.has_score_threshold = options.score_threshold > 0;
  options.score_threshold = options.has_score_threshold ? std::nextafter(options.score_threshold, 0.0F) : 0;
  options.boxes = flag_attribute(node, "center_point_box", false) ? Boxes::kCentres : Boxes::kOrderedCorners;
  options.most_per_class = read_limit(node, "max_output_boxes_per_class");
  options.offset = int32_attribute(node, "offset", 0);
}

void read_rotated(const NodeProto& node, Nms& op) {
  op::check_attribute_names(node, {"iou_threshold", "score_threshold"});
  op::check_arity(node, 2, 1);
  op.options.boxes = Boxes::kRotated;
  read_thresholds(node, op.options);
}

/// `is_normalized` changes nothing in mmdeploy's kernels.
void read_batched(const NodeProto& node, BatchedNms& op) {
  op::check_attribute_names(node, {"iou_threshold", "score_threshold", "num_classes", "background_label_id", "topk",
                                   "keep_topk", "is_normalized", "clip_boxes", "return_index"});
  const bool rotated = node.op_type() == "TRTBatchedRotatedNMS";
  read_thresholds(node, op.options);
  op.options.boxes = rotated ? Boxes::kRotated : Boxes::kOrderedCorners;
  op.options.empty_overlaps = rotated;
  op.options.background = int32_attribute(node, "background_label_id", 0);
  op.options.top_k = read_limit(node, "topk");
  op.keep_top_k = int32_attribute(node, "keep_topk", 0);
  op.classes = int32_attribute(node, "num_classes", 0);
  op.clip_boxes = flag_attribute(node, "clip_boxes", true);
  op.return_index = flag_attribute(node, "return_index", false);
  op::check_arity(node, 2, op.return_index ? 3 : 2);
}

template <class Node, class Op>
std::unique_ptr<op::Tuned> read(const NodeProto& node, Node tuned, void (*reader)(const NodeProto&, Op&)) {
  reader(node, tuned.op);
  op::check_status(node, tuned.op.validate());
  return std::make_unique<Node>(std::move(tuned));
}

template <class Op>
void read_plugin(const NodeProto& node, Op& op) {
  op::read_attributes(node, op.attributes());
  const Signature signature = op.signatures().front();
  op::check_arity(node, static_cast<int>(signature.inputs.size()), static_cast<int>(signature.outputs.size()));
}

std::unique_ptr<op::Tuned> match(const NodeProto& node) {
  const std::string& op = node.op_type();
  if (op == "NonMaxSuppression" && model::find_attribute(node, "max_output_boxes_per_class") != nullptr) {
    return read(node, NmsNode(node), read_preprocessed);
  }
  if (op == "NonMaxSuppression" && (model::is_standard(node.domain()) || node.domain() == "mmcv")) {
    return read(node, NmsNode(node), node.domain() == "mmcv" ? read_mmcv : read_onnx);
  }
  if (op == "NMSRotated" || op::is_plugin_node(node, Nms::kName)) {
    return read(node, NmsNode(node), op == "NMSRotated" ? read_rotated : read_plugin<Nms>);
  }
  if (op == "TRTBatchedNMS" || op == "TRTBatchedRotatedNMS") {
    return read(node, BatchedNmsNode(), read_batched);
  }
  return op::is_plugin_node(node, BatchedNms::kName) ? read(node, BatchedNmsNode(), read_plugin<BatchedNms>) : nullptr;
}

}  // namespace

void register_with(plan::Registry& registry) { registry.operators.add_spelling(match); }

}  // namespace plugsmith::nms

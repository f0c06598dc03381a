// The ONNX nodes that this folder's plugins answer to.
#include "base/text.h"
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

constexpr std::string_view kEfficientAttributes =
    "score_threshold iou_threshold max_output_boxes background_class score_activation class_agnostic box_coding";
constexpr std::string_view kBatchedAttributes =
    "shareLocation backgroundLabelId numClasses topK keepTopK scoreThreshold iouThreshold isNormalized clipBoxes "
    "scoreBits caffeSemantics";

/// A stock plugin's node in a form that plugsmith does not know stays with TensorRT.
bool has_form(const NodeProto& node, std::string_view attributes, const char* limit, int outputs) {
  return node.output_size() == outputs && model::int_attribute(node, limit, 0) > 0 &&
         std::ranges::all_of(node.attribute(), [&](const onnx::AttributeProto& given) {
           return op::is_key_attribute(given.name()) || model::is_one_of(given.name(), attributes);
         });
}

/// A score that equals its threshold stays, and an IoU that equals its own removes.
void read_efficient(const NodeProto& node, Detect& op) {
  op::check_arity(node, 2, 4, 1, 1);
  Options& options = op.options;
  read_thresholds(node, options);
  op.reporting.sigmoid = flag_attribute(node, "score_activation", false);
  if (const float share = options.score_threshold; op.reporting.sigmoid) {
    options.score_threshold = share <= 0 ? -INFINITY : share >= 1 ? INFINITY : std::log(share / (1 - share));
  }
  options.score_threshold = std::nextafter(options.score_threshold, -INFINITY);
  options.iou_threshold = std::nextafter(options.iou_threshold, 0.0F);
  options.background = int32_attribute(node, "background_class", -1);
  options.boxes = flag_attribute(node, "box_coding", false) ? Boxes::kCentres : Boxes::kCorners;
  if (node.op_type() == "EfficientRotatedNMS_TRT") {
    if (options.boxes != Boxes::kCentres) {
      throw model::error_at(node, "rotated boxes must be a centre, a size and an angle; export it with box_coding=1");
    }
    options.boxes = Boxes::kGaussian;
  }
  op.keep_top_k = int32_attribute(node, "max_output_boxes", 0);
  op.class_agnostic = flag_attribute(node, "class_agnostic", false);
  op.has_anchors = model::has_input(node, 2);
  op.return_index = node.output_size() == 5;
}

/// Boxes that are not normalized are in pixels, with both ends included.
void read_nvidias_batched(const NodeProto& node, Detect& op) {
  op::check_arity(node, 2, 4);
  Options& options = op.options;
  options.iou_threshold = float_attribute(node, "iouThreshold", 0);
  options.score_threshold = float_attribute(node, "scoreThreshold", 0);
  options.has_score_threshold = true;
  options.background = int32_attribute(node, "backgroundLabelId", 0);
  options.top_k = read_limit(node, "topK");
  options.offset = flag_attribute(node, "isNormalized", true) ? 0 : 1;
  op.keep_top_k = int32_attribute(node, "keepTopK", 0);
  op.flat_count = node.op_type() == "BatchedNMS_TRT";
  op.reporting = {.clip = flag_attribute(node, "clipBoxes", true), .real_labels = true};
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
  if (const bool has_index = op == "EfficientIdxNMS_TRT" || op == "EfficientNMSX_TRT";
      (has_index || op == "EfficientNMS_TRT" || op == "EfficientRotatedNMS_TRT") &&
      has_form(node, kEfficientAttributes, "max_output_boxes", has_index ? 5 : 4)) {
    return read(node, DetectNode(), read_efficient);
  }
  if ((op == "BatchedNMS_TRT" || op == "BatchedNMSDynamic_TRT") && has_form(node, kBatchedAttributes, "keepTopK", 4) &&
      (flag_attribute(node, "isNormalized", true) || flag_attribute(node, "caffeSemantics", true))) {
    return read(node, DetectNode(), read_nvidias_batched);
  }
  if (op::is_plugin_node(node, Detect::kName)) {
    return read(node, DetectNode(), read_plugin<Detect>);
  }
  return op::is_plugin_node(node, BatchedNms::kName) ? read(node, BatchedNmsNode(), read_plugin<BatchedNms>) : nullptr;
}

}  // namespace

void register_with(plan::Registry& registry) { registry.operators.add_spelling(match); }

}  // namespace plugsmith::nms

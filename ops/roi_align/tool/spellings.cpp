// The ONNX nodes that this folder's plugins answer to.
#include <map>

#include "base/text.h"
#include "operator/plugin_node.h"
#include "operator/tuned_support.h"
#include "plan/registry.h"
#include "roi_align/tool/node.h"

namespace plugsmith::roi_align {
namespace {

using onnx::NodeProto;
using op::choice_attribute;
using op::flag_attribute;
using op::int32_attribute;

/// What every spelling has, though with other defaults. `others` are the rest of a vendor's attributes.
void read_bins(const NodeProto& node, int side, int sampling_ratio, std::vector<std::string> others, RoiAlign& op) {
  if (!others.empty()) {
    others.insert(others.begin(), {"output_height", "output_width", "sampling_ratio"});
    op::check_attribute_names(node, others);
  }
  op.options.output_height = int32_attribute(node, "output_height", side);
  op.options.output_width = int32_attribute(node, "output_width", side);
  op.options.sampling_ratio = int32_attribute(node, "sampling_ratio", sampling_ratio);
  op.spatial_scales = {model::float_attribute(node, "spatial_scale", 1)};
}

bool asks_for_max(const NodeProto& node) { return choice_attribute(node, "mode", {"avg", "max"}) == 1; }

void read_onnx(const NodeProto& node, RoiAlignNode& tuned) {
  constexpr const char* kAlignment = "coordinate_transformation_mode";
  read_bins(node, 1, 0, {}, tuned.op);
  tuned.op.options.pooling = asks_for_max(node) ? Pooling::kMaxCorner : Pooling::kAverage;
  tuned.align(choice_attribute(node, kAlignment, {"half_pixel", "output_half_pixel"}) == 0);
  tuned.follows_opset = model::find_attribute(node, kAlignment) == nullptr;
}

/// ONNX's, with numbers for its names.
void read_nvidia(const NodeProto& node, RoiAlignNode& tuned) {
  read_bins(node, 1, 0, {"spatial_scale", "mode", "coordinate_transformation_mode"}, tuned.op);
  tuned.op.options.pooling = flag_attribute(node, "mode", true) ? Pooling::kAverage : Pooling::kMaxCorner;
  tuned.align(flag_attribute(node, "coordinate_transformation_mode", true));
}

void read_mmcv(const NodeProto& node, RoiAlignNode& tuned) {
  read_bins(node, 7, 0, {"spatial_scale", "mode", "aligned"}, tuned.op);
  tuned.op.options.boxes = Boxes::kImageAndCorners;
  tuned.op.options.pooling = asks_for_max(node) ? Pooling::kMax : Pooling::kAverage;
  tuned.align(flag_attribute(node, "aligned", true));
}

void read_rotated(const NodeProto& node, RoiAlignNode& tuned) {
  read_bins(node, 7, 0, {"spatial_scale", "aligned", "clockwise"}, tuned.op);
  tuned.op.options.boxes = Boxes::kImageAndRotated;
  tuned.op.options.clockwise = flag_attribute(node, "clockwise", false);
  tuned.align(flag_attribute(node, "aligned", true));
}

void read_pyramid(const NodeProto& node, const std::string& own, RoiAlign& op) {
  read_bins(node, 7, 2, {own, "featmap_strides", "finest_scale", "roi_scale_factor", "aligned"}, op);
  op.boxes_first = true;
  op.options.aligned = flag_attribute(node, "aligned", false);
  op.options.finest_scale = static_cast<float>(int32_attribute(node, "finest_scale", 56));
  op.options.box_scale = model::float_attribute(node, "roi_scale_factor", 0);
  const onnx::AttributeProto* given = model::find_attribute(node, "featmap_strides");
  std::vector<float> strides;
  if (given != nullptr) {
    strides.assign(given->floats().begin(), given->floats().end());
    strides.insert(strides.end(), given->ints().begin(), given->ints().end());
  }
  if (std::ssize(strides) < node.input_size() - 1) {
    throw model::error_at(node,
                          "\"featmap_strides\" must have a stride for each of its {}, but has {}; check the export",
                          count_of(node.input_size() - 1, "level"), strides.size());
  }
  op.spatial_scales.resize(std::max(node.input_size() - 1, 0));
  std::transform(strides.begin(), strides.begin() + op.levels(), op.spatial_scales.begin(),
                 [](float stride) { return 1 / stride; });
}

void read_levels(const NodeProto& node, RoiAlignNode& tuned) {
  Options& options = tuned.op.options;
  read_pyramid(node, "pool_mode", tuned.op);
  options.boxes = Boxes::kImageAndCorners;
  options.pooling = flag_attribute(node, "pool_mode", false) ? Pooling::kAverage : Pooling::kMax;
  options.least_side = options.aligned ? LeastSide::kZero : LeastSide::kOne;
}

void read_rotated_levels(const NodeProto& node, RoiAlignNode& tuned) {
  Options& options = tuned.op.options;
  read_pyramid(node, "clockwise", tuned.op);
  options.boxes = Boxes::kImageAndRotated;
  options.clockwise = flag_attribute(node, "clockwise", false);
  options.least_side = LeastSide::kOne;
}

std::unique_ptr<op::Tuned> match(const NodeProto& node) {
  static const std::map<std::string, void (*)(const NodeProto&, RoiAlignNode&)> readers = {
      {"RoiAlign", read_onnx},
      {"ROIAlign_TRT", read_nvidia},
      {"MMCVRoiAlign", read_mmcv},
      {"MMCVRoIAlignRotated", read_rotated},
      {"MMCVMultiLevelRoiAlign", read_levels},
      {"MMCVMultiLevelRotatedRoiAlign", read_rotated_levels}};
  const auto reader = readers.find(node.op_type());
  const bool is_ours = op::is_plugin_node(node, RoiAlign::kName);
  if (!is_ours && (reader == readers.end() || (reader->second == read_onnx && !model::is_standard(node.domain())))) {
    return nullptr;
  }
  auto tuned = std::make_unique<RoiAlignNode>();
  is_ours ? op::read_attributes(node, tuned->attributes()) : reader->second(node, *tuned);
  op::check_status(node, tuned->op.validate());
  op::check_arity(node, tuned->op.input_count(), 1);
  return tuned;
}

}  // namespace

void register_with(plan::Registry& registry) { registry.operators.add_spelling(match); }

}  // namespace plugsmith::roi_align

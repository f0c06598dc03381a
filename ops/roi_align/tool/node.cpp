#include "roi_align/tool/node.h"

#include "base/error.h"
#include "model/graph.h"
#include "operator/tuned_support.h"
#include "roi_align/tool/reference.h"

namespace plugsmith::roi_align {

using model::Array;
using model::Type;

void RoiAlignNode::align(bool aligned) {
  op.options.aligned = aligned;
  op.options.least_side = aligned ? LeastSide::kAny : LeastSide::kOne;
}

void RoiAlignNode::bind(const model::Site& site) {
  if (follows_opset) {
    align(site.opset >= 16);
  }
}

std::optional<std::string> RoiAlignNode::adapt(const std::vector<Type>& inputs) {
  op.fp32_boxes = inputs[op.boxes_input()].element() == onnx::TensorProto::FLOAT;
  return std::nullopt;
}

std::optional<onnx::FunctionProto> RoiAlignNode::definition(int opset, const std::vector<Type>& /*inputs*/) const {
  const Options& options = op.options;
  if (opset < 16 || op.levels() > 1 || op.boxes_first || options.boxes == Boxes::kImageAndRotated ||
      options.pooling == Pooling::kMax || options.box_scale > 0 ||
      options.least_side != (options.aligned ? LeastSide::kAny : LeastSide::kOne)) {
    return std::nullopt;
  }
  constexpr const char* kSplit = R"(
      first = Constant <value = int64 {0}> ()
      rest = Constant <value = int64[4] {1, 2, 3, 4}> ()
      images = Gather <axis = 1> (rows, first)
      boxes = Gather <axis = 1> (rows, rest))";
  return op::parse_function(
      opset, op.has_images() ? "(X, boxes, images) => (Y)" : "(X, rows) => (Y)",
      fmt::format(R"({}
      features = Cast <to = 1> (X)
      corners = Cast <to = 1> (boxes)
      indices = Cast <to = 7> (images)
      bins = RoiAlign <output_height = {}, output_width = {}, spatial_scale = {:.9e}, sampling_ratio = {}, mode = "{}",
                       coordinate_transformation_mode = "{}half_pixel"> (features, corners, indices)
      Y = CastLike (bins, X))",
                  op.has_images() ? "" : kSplit, options.output_height, options.output_width, op.spatial_scales[0],
                  std::max(options.sampling_ratio, 0), options.pooling == Pooling::kAverage ? "avg" : "max",
                  options.aligned ? "" : "output_"));
}

/// The first level's, and the number of boxes.
std::vector<model::Extents> RoiAlignNode::sample_extents(const std::vector<Type>& /*inputs*/) const {
  return {{3, 7, 19, 23, 9},
          {4, 8, 20, 24, 10},
          {1, 1, 1, 1, 1},
          {2, 5, 83, 97, 21},   // Many samples to a bin
          {2, 1, 7, 9, 1030}};  // More boxes than one block sorts
}

/// The boxes take turns among the levels, and some reach over the border.
std::vector<Array> RoiAlignNode::sample(const std::vector<Type>& inputs, const op::Recipe& recipe,
                                        std::mt19937& random) const {
  const auto shared = [&](int axis) {
    int64_t extent = recipe.extents[axis];
    for (int level = 0; level < op.levels() && recipe.is_declared; ++level) {
      extent = op::known_extent_or(inputs[op.level_input(level)], axis, extent);
    }
    return extent;
  };
  const int64_t batch = shared(0);
  std::vector<Array> arrays(op.input_count());
  for (int level = 0; level < op.levels(); ++level) {
    const Type& type = inputs[op.level_input(level)];
    model::Extents extents = {batch, shared(1)};
    for (const int axis : {2, 3}) {
      const int64_t own = std::max<int64_t>(recipe.extents[axis] - level, 1);
      extents.push_back(recipe.is_declared ? op::known_extent_or(type, axis, own) : own);
    }
    arrays[op.level_input(level)] = op::random_array(type, extents, 2 * recipe.scale, random);
  }

  const int64_t count = recipe.extent(4, inputs[op.boxes_input()], 0);
  const int columns = columns_of(op.options.boxes);
  const bool rotated = op.options.boxes == Boxes::kImageAndRotated;
  Array& boxes = arrays[op.boxes_input()] = op::random_array(inputs[op.boxes_input()], {count, columns}, 3, random);
  if (op.has_images()) {
    const bool is_narrow = inputs.back().element() == onnx::TensorProto::INT32;
    arrays.back() = Array::zeros(is_narrow ? onnx::TensorProto::INT32 : onnx::TensorProto::INT64, {count});
  }
  std::uniform_real_distribution<double> uniform;
  for (int64_t box = 0; box < count; ++box) {
    const auto image = static_cast<double>(random() % std::max<int64_t>(batch, 1));
    op.has_images() ? arrays.back().set(box, image) : boxes.set(box * columns, image);
    const int level = static_cast<int>(box % op.levels());
    for (int axis = 0; axis < 2; ++axis) {
      const double extent = static_cast<double>(arrays[op.level_input(level)].extents[3 - axis]) /
                            std::max(op.spatial_scales[level], 1e-3F);
      const double centre = extent * uniform(random);
      const double side = op.levels() > 1 ? std::ldexp(op.options.finest_scale * (1 + uniform(random)), level)
                                          : 0.6 * extent * uniform(random);
      const int64_t at = box * columns + (op.has_images() ? 0 : 1) + axis;
      boxes.set(at, rotated ? centre : centre - side / 2);
      boxes.set(at + 2, rotated ? side : centre + side / 2);
    }
  }
  return arrays;
}

/// Runtimes refuse or overrun on an image that is not there, and on a count of samples that is negative or huge.
bool RoiAlignNode::undefined_for(const std::vector<Array>& inputs) const {
  const Array& boxes = inputs[op.boxes_input()];
  const int columns = columns_of(op.options.boxes);
  const auto is_tame = [&](int64_t at, int bins) {
    const double start = boxes.get(at) * op.spatial_scales[0];
    const double side = boxes.get(at + 2) * op.spatial_scales[0] - start;
    return std::abs(start) + std::abs(side) < 1 << 22 &&
           (op.options.sampling_ratio > 0 || ((side >= 0 || !op.options.aligned) && side < kMostSamples * bins));
  };
  for (int64_t box = 0; box < boxes.extents[0] && op.levels() == 1 && op.options.boxes != Boxes::kImageAndRotated;
       ++box) {
    const double image = op.has_images() ? inputs.back().get(box) : boxes.get(box * columns);
    const int64_t corners = (box + 1) * columns - 4;
    if (!(image >= 0 && image < static_cast<double>(inputs[op.level_input(0)].extents[0])) ||
        !is_tame(corners, op.options.output_width) || !is_tame(corners + 1, op.options.output_height)) {
      return true;
    }
  }
  return false;
}

std::vector<Array> RoiAlignNode::reference(const std::vector<Array>& inputs) const {
  std::vector<Features> levels(op.levels());
  for (int level = 0; level < op.levels(); ++level) {
    const Array& features = inputs[op.level_input(level)];
    std::copy_n(features.extents.begin(), 4, levels[level].extents.begin());
    levels[level].values = op::values_of(features);
  }
  const Array& boxes = inputs[op.boxes_input()];
  return {op::array_of({boxes.extents[0], levels[0].extents[1], op.options.output_height, op.options.output_width},
                       reference_roi_align(op, levels, op::values_of(boxes),
                                           op.has_images() ? op::values_of(inputs.back()) : std::vector<double>()))};
}

}  // namespace plugsmith::roi_align

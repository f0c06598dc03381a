// What NVIDIA's detection plugins compute, in double precision.
#include "nms/tool/nodes.h"
#include "nms/tool/reference.h"
#include "operator/tuned_support.h"

namespace plugsmith::nms {
namespace {

std::vector<double> decoded_boxes(const Detect& op, const std::vector<model::Array>& inputs) {
  std::vector<double> boxes = op::values_of(inputs[0]);
  const int64_t boxes_per_anchor = inputs[0].rank() == 4 ? inputs[0].extents[2] : 1;
  for (int64_t box = 0; op.has_anchors && box < inputs[0].size() / 4; ++box) {
    const int64_t anchor = box / boxes_per_anchor % (inputs[2].size() / 4);
    for (int axis = 0; axis < 2; ++axis) {
      double& first = boxes[4 * box + axis];
      double& second = boxes[4 * box + axis + 2];
      const double a = inputs[2].get(4 * anchor + axis);
      const double b = inputs[2].get(4 * anchor + axis + 2);
      std::tie(first, second) =
          op.options.boxes == Boxes::kCentres
              ? std::pair(a + first * b, b * std::exp(second))
              : std::pair(std::min(first, second) + std::min(a, b), std::max(first, second) + std::max(a, b));
    }
  }
  return boxes;
}

/// The same candidates as one class. The background's can pass no threshold.
Scene merged(const Scene& scene, const Options& options) {
  Scene one{scene.images, 1, scene.count * scene.classes, {}, scene.scores};
  for (int64_t index = 0; index < std::ssize(one.scores); ++index) {
    const int64_t label = index % scene.classes;
    const double* box = scene.box(options, index / one.count, label, index % one.count / scene.classes);
    one.boxes.insert(one.boxes.end(), box, box + columns_of(options.boxes));
    one.scores[index] = label == options.background ? -INFINITY : one.scores[index];
  }
  return one;
}

void append_box(const Detect& op, const double* given, std::vector<double>& boxes) {
  std::vector<double> box(given, given + columns_of(op.options.boxes));
  if (op.options.boxes == Boxes::kCentres) {
    box = {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
  }
  for (const double value : box) {
    boxes.push_back(op.reporting.clip ? std::fmax(std::fmin(value, 1), 0) : value);
  }
}

}  // namespace

std::vector<model::Array> DetectNode::reference(const std::vector<model::Array>& inputs) const {
  const model::Extents& extents = inputs[1].extents;
  const bool by_class = inputs[0].rank() == 4 && inputs[0].extents[2] != 1;
  Scene scene{extents[0], extents[2], extents[1], decoded_boxes(op, inputs), op::values_of(inputs[1]), by_class, true};
  Options options = op.options;
  const int64_t merged_classes = op.class_agnostic ? scene.classes : 1;
  if (op.class_agnostic) {
    scene = merged(scene, options);
    options.background = -1;
  }
  std::vector<int64_t> counts;
  std::vector<int64_t> places;
  std::vector<double> boxes;
  std::vector<double> scores;
  std::vector<double> labels;
  for (int64_t image = 0; image < scene.images; ++image) {
    const auto best = reference::best_in(options, scene, image, op.keep_top_k);
    counts.push_back(std::ssize(best));
    for (const auto& [line, position] : best) {
      append_box(op, scene.box(options, image, line, position), boxes);
      const double score = scene.score(image, line, position);
      scores.push_back(op.reporting.sigmoid ? 1 / (1 + std::exp(-score)) : score);
      labels.push_back(static_cast<double>(line + position % merged_classes));
      places.push_back(position / merged_classes);
    }
    const int64_t rows = (image + 1) * op.keep_top_k;
    boxes.resize(rows * columns_of(options.boxes));
    scores.resize(rows);
    labels.resize(rows, op.reporting.real_labels ? -1 : 0);
    places.resize(rows);
  }
  constexpr model::Element kInt32 = onnx::TensorProto::INT32;
  const model::Extents rows = {scene.images, op.keep_top_k};
  const model::Array classes = op::array_of(rows, labels);
  std::vector<model::Array> outputs = {
      model::integer_array(op.flat_count ? model::Extents{scene.images} : model::Extents{scene.images, 1}, counts,
                           kInt32),
      op::array_of({scene.images, op.keep_top_k, columns_of(options.boxes)}, boxes), op::array_of(rows, scores),
      op.reporting.real_labels ? classes : classes.converted(kInt32), model::integer_array(rows, places, kInt32)};
  outputs.resize(op.return_index ? 5 : 4);
  return outputs;
}

}  // namespace plugsmith::nms

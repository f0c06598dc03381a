// The three plugins of this folder: their attributes, types and shapes. docs/boxes.md describes them for users.
#pragma once

#include <vector>

#include "nms/problem.h"

namespace plugsmith::nms {

/// What all of them have.
struct Suppression : Operator {
  Options options;
  bool fp32_boxes = false;  ///< Keeps a weakly typed network from lowering the boxes' precision.

  std::vector<Attribute> attributes_and(const std::vector<Attribute>& more) {
    std::vector<Attribute> all = {
        {"boxes", Choice(&options.boxes, {"corners", "centres", "ordered_corners", "rotated", "gaussian"})},
        {"iou_threshold", &options.iou_threshold},
        {"score_threshold", &options.score_threshold},
        {"has_score_threshold", &options.has_score_threshold},
        {"most_per_class", &options.most_per_class},
        {"top_k", &options.top_k},
        {"background", &options.background},
        {"offset", &options.offset},
        {"empty_overlaps", &options.empty_overlaps},
        {"fp32_boxes", &fp32_boxes}};
    all.insert(all.end(), more.begin(), more.end());
    return all;
  }

  Status validate() const {
    if (options.most_per_class < 0 || options.top_k < 0) {
      return Status::error("attributes \"most_per_class\" and \"top_k\" must not be negative, but are ",
                           options.most_per_class, " and ", options.top_k);
    }
    if (options.offset != 0 && options.offset != 1) {
      return Status::error("attribute \"offset\" must be 0 or 1, but is ", options.offset);
    }
    return {};
  }

  /// The boxes' and the scores'.
  std::vector<std::vector<DataType>> input_types() const {
    std::vector<std::vector<DataType>> all;
    for (const DataType boxes : float_types(fp32_boxes)) {
      for (const DataType scores : float_types()) {
        all.push_back({boxes, scores});
      }
    }
    return all;
  }

  /// The options with tighter limits: no class can have more among an image's best than there are of those.
  Options bounded_by(int32_t keep) const {
    Options result = options;
    result.most_per_class = std::min(options.most_per_class, keep);
    return result;
  }

  /// `lines` are the images, the classes and the boxes.
  void plan_detections(const Shape& lines, int32_t keep, WorkspacePlan& plan) const {
    plan_selection(options, lines[0], lines[1], lines[2], plan);
    plan.add<uint64_t>(2 * lines[0] * lines[1] * most_kept(bounded_by(keep), lines[2]));
    plan.add<int32_t>(lines[0] * keep);
  }

  Problem problem_of(const Call& call, const Shape& lines) const {
    Problem problem;
    problem.options = options;
    problem.images = lines[0].value();
    problem.classes = lines[1].value();
    problem.count = lines[2].value();
    problem.boxes = untyped(call.inputs[0]);
    problem.scores = untyped(call.inputs[1]);
    return problem;
  }
};

/// ONNX's NonMaxSuppression: boxes [N,B,4|5] and scores [N,classes,B] give int64 [K,3], and K as a size tensor.
struct Nms : Suppression {
  static constexpr const char* kName = "PlugsmithNms";

  enum Scalar : int32_t { kMostPerClass = 1, kIouThreshold = 2, kScoreThreshold = 4 };

  Listing listing = Listing::kTriples;
  int32_t scalar_inputs = 0;  ///< The sum of those that follow the scores

  std::vector<Attribute> attributes() {
    return attributes_and(
        {{"listing", Choice(&listing, {"triples", "indices", "padded"})}, {"scalar_inputs", &scalar_inputs}});
  }

  bool has(Scalar scalar) const { return (scalar_inputs & scalar) != 0; }

  Status validate() const {
    return scalar_inputs >= 0 && scalar_inputs < 2 * kScoreThreshold
               ? Suppression::validate()
               : Status::error("attribute \"scalar_inputs\" must be from 0 to 7, but is ", scalar_inputs);
  }

  /// A threshold is float32, or of the scores' type.
  std::vector<Signature> signatures() const {
    std::vector<std::vector<DataType>> lists = input_types();
    for (const Scalar scalar : {kMostPerClass, kIouThreshold, kScoreThreshold}) {
      for (size_t index = 0, count = has(scalar) ? lists.size() : 0; index < count; ++index) {
        const DataType usual = scalar == kMostPerClass ? DataType::kInt64 : DataType::kFloat32;
        const DataType other = scalar == kMostPerClass ? DataType::kInt32 : lists[index][1];
        lists[index].push_back(usual);
        if (other != usual) {
          lists.push_back(lists[index]);
          lists.back().back() = other;
        }
      }
    }
    std::vector<Signature> all;
    for (const std::vector<DataType>& inputs : lists) {
      all.push_back({inputs, {DataType::kInt64, DataType::kInt32}});
      all.back().outputs.resize(listing == Listing::kPadded ? 1 : 2);
    }
    return all;
  }

  /// The images, the classes and the boxes.
  Shape lines_of(const Shape& scores) const { return listing == Listing::kIndices ? Shape{1, 1, scores[0]} : scores; }

  Status shapes(Shapes& shapes) const {
    const Shape& boxes = shapes.inputs[0];
    const Shape& scores = shapes.inputs[1];
    const int columns = columns_of(options.boxes);
    const bool is_single = listing == Listing::kIndices;
    const int rank = is_single ? 2 : 3;
    if (boxes.rank() != rank || scores.rank() != (is_single ? 1 : 3) || differ(boxes[rank - 1], columns) ||
        differ(boxes[0], scores[0]) || differ(boxes[rank - 2], scores[scores.rank() - 1])) {
      return Status::error("the boxes must be [", is_single ? "" : "N,", "B,", columns, "] and the scores [",
                           is_single ? "" : "N,classes,", "B], but they are ", boxes.text(), " and ", scores.text());
    }
    for (size_t input = 2; input < shapes.inputs.size(); ++input) {
      if (differ(shapes.inputs[input].volume(), 1)) {
        return Status::error("a limit or a threshold must be one number, but is ", shapes.inputs[input].text());
      }
    }
    const Shape lines = lines_of(scores);
    const Dim most = lines[0] * lines[1] * most_kept(options, lines[2]);
    const Dim kept = listing == Listing::kPadded ? most : shapes.data_dependent(1, ceil_div(most, 2), most);
    shapes.outputs[0] = is_single ? Shape{kept} : Shape{kept, 3};
    return {};
  }

  void workspace(const Shapes& shapes, WorkspacePlan& plan) const {
    const Shape lines = lines_of(shapes.inputs[1]);
    plan_selection(options, lines[0], lines[1], lines[2], plan);
  }

  Status enqueue(const Call& call) const {
    Problem problem = problem_of(call, lines_of(call.inputs[1].shape));
    size_t next = 2;
    for (const auto& [scalar, target] :
         {std::pair(kMostPerClass, &problem.most_per_class), std::pair(kIouThreshold, &problem.iou_threshold),
          std::pair(kScoreThreshold, &problem.score_threshold)}) {
      if (has(scalar)) {
        *target = untyped(call.inputs[next++]);
      }
    }
    return list_kept(problem, listing, call);
  }
};

/// mmdeploy's: boxes [N,B,classes|1,4|5] and scores [N,B,classes] give each image's best detections [N,keep,5|6], their
/// int32 classes [N,keep], and if asked, their int32 places among the boxes.
struct BatchedNms : Suppression {
  static constexpr const char* kName = "PlugsmithBatchedNms";

  int32_t keep_top_k = 100;
  int32_t classes = 0;  ///< The classes that the scores must have, if it is positive
  bool clip_boxes = false;
  bool return_index = false;

  std::vector<Attribute> attributes() {
    return attributes_and({{"keep_top_k", &keep_top_k},
                           {"classes", &classes},
                           {"clip_boxes", &clip_boxes},
                           {"return_index", &return_index}});
  }

  Status validate() const {
    return keep_top_k > 0 ? Suppression::validate()
                          : Status::error("it must keep a positive number of detections, but keeps ", keep_top_k);
  }

  std::vector<Signature> signatures() const {
    std::vector<Signature> all;
    for (const std::vector<DataType>& inputs : input_types()) {
      all.push_back({inputs, {inputs[0], DataType::kInt32, DataType::kInt32}});
      all.back().outputs.resize(return_index ? 3 : 2);
    }
    return all;
  }

  Status shapes(Shapes& shapes) const {
    const Shape& boxes = shapes.inputs[0];
    const Shape& scores = shapes.inputs[1];
    const int columns = columns_of(options.boxes);
    if (boxes.rank() != 4 || scores.rank() != 3 || differ(boxes[0], scores[0]) || differ(boxes[1], scores[1]) ||
        (differ(boxes[2], 1) && differ(boxes[2], scores[2])) || differ(boxes[3], columns)) {
      return Status::error("the boxes must be [N,B,classes or 1,", columns,
                           "] and the scores [N,B,classes], but they are ", boxes.text(), " and ", scores.text());
    }
    if (classes > 0 && differ(scores[2], classes)) {
      return Status::error("the scores must have ", classes, " classes, as its attribute says, but are ",
                           scores.text());
    }
    std::fill(shapes.outputs.begin(), shapes.outputs.end(), Shape{boxes[0], keep_top_k});
    shapes.outputs[0].push_back(columns + 1);
    return {};
  }

  void workspace(const Shapes& shapes, WorkspacePlan& plan) const {
    const Shape& scores = shapes.inputs[1];
    plan_detections({scores[0], scores[2], scores[1]}, keep_top_k, plan);
  }

  Status enqueue(const Call& call) const {
    const Shape& scores = call.inputs[1].shape;
    Problem problem = problem_of(call, {scores[0], scores[2], scores[1]});
    problem.options = bounded_by(keep_top_k);
    problem.boxes_by_class = call.inputs[0].extent(2) != 1;
    problem.classes_last = true;
    return gather_detections(problem, clip_boxes, call);
  }
};

/// NVIDIA's: boxes [N,B,4|5] or [N,B,classes|1,4|5], scores [N,B,classes] and perhaps anchors [1|N,B,4] give an int32
/// count [N,1], boxes [N,keep,4|5], scores and classes [N,keep], and if asked, int32 places among the boxes.
struct Detect : Suppression {
  static constexpr const char* kName = "PlugsmithDetect";

  int32_t keep_top_k = 100;
  bool class_agnostic = false;
  bool has_anchors = false;
  bool return_index = false;
  bool flat_count = false;  ///< The count is [N].
  Reporting reporting;

  std::vector<Attribute> attributes() {
    return attributes_and({{"keep_top_k", &keep_top_k},
                           {"class_agnostic", &class_agnostic},
                           {"has_anchors", &has_anchors},
                           {"return_index", &return_index},
                           {"flat_count", &flat_count},
                           {"clip_boxes", &reporting.clip},
                           {"sigmoid", &reporting.sigmoid},
                           {"real_labels", &reporting.real_labels}});
  }

  Status validate() const {
    if (has_anchors && columns_of(options.boxes) != 4) {
      return Status::error("rotated boxes take no anchors");
    }
    return keep_top_k > 0 ? Suppression::validate()
                          : Status::error("it must keep a positive number of detections, but keeps ", keep_top_k);
  }

  std::vector<Signature> signatures() const {
    std::vector<Signature> all;
    for (std::vector<DataType> inputs : input_types()) {
      const DataType boxes = inputs[0];
      inputs.resize(has_anchors ? 3 : 2, boxes);
      all.push_back({inputs, {DataType::kInt32, boxes, inputs[1], reporting.real_labels ? boxes : DataType::kInt32}});
      all.back().outputs.resize(return_index ? 5 : 4, DataType::kInt32);
    }
    return all;
  }

  Status shapes(Shapes& shapes) const {
    const Shape& boxes = shapes.inputs[0];
    const Shape& scores = shapes.inputs[1];
    const int columns = columns_of(options.boxes);
    const bool has_classes = boxes.rank() == 4;
    if ((boxes.rank() != 3 && !has_classes) || scores.rank() < 3 || differ(scores.volume(3), 1) ||
        differ(boxes[0], scores[0]) || differ(boxes[1], scores[1]) || differ(boxes[boxes.rank() - 1], columns) ||
        (has_classes && differ(boxes[2], 1) && differ(boxes[2], scores[2]))) {
      return Status::error("the boxes must be [N,B,", columns, "] or [N,B,classes or 1,", columns,
                           "], and the scores [N,B,classes], but they are ", boxes.text(), " and ", scores.text());
    }
    if (const Shape& anchors = shapes.inputs.back();
        has_anchors && (anchors.rank() != 3 || (differ(anchors[0], 1) && differ(anchors[0], boxes[0])) ||
                        differ(anchors[1], boxes[1]) || differ(anchors[2], 4))) {
      return Status::error("the anchors must be [1 or N,B,4], but are ", anchors.text(), " for the boxes ",
                           boxes.text());
    }
    std::fill(shapes.outputs.begin(), shapes.outputs.end(), Shape{boxes[0], keep_top_k});
    shapes.outputs[0] = flat_count ? Shape{boxes[0]} : Shape{boxes[0], 1};
    shapes.outputs[1].push_back(columns);
    return {};
  }

  /// The images, and an image's lines with the candidates in each.
  Shape lines_of(const Shape& scores) const {
    return class_agnostic ? Shape{scores[0], 1, scores[1] * scores[2]} : Shape{scores[0], scores[2], scores[1]};
  }

  void workspace(const Shapes& shapes, WorkspacePlan& plan) const {
    plan_detections(lines_of(shapes.inputs[1]), keep_top_k, plan);
    plan.add<float>(has_anchors ? shapes.inputs[0].volume() : 0);
  }

  Status enqueue(const Call& call) const {
    const Input& boxes = call.inputs[0];
    Problem problem = problem_of(call, lines_of(call.inputs[1].shape));
    problem.options = bounded_by(keep_top_k);
    problem.boxes_by_class = boxes.rank() == 4 && boxes.extent(2) != 1;
    problem.classes_last = true;
    problem.merged_classes = static_cast<int32_t>(class_agnostic ? std::max<int64_t>(call.inputs[1].extent(2), 1) : 1);
    return report_detections(problem, reporting, call);
  }
};

}  // namespace plugsmith::nms
